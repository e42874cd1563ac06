package files

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/tensorwire/tensorwire/core/spill"
	"github.com/tensorwire/tensorwire/core/status"
)

const stagePrefix, stageSuffix = ".tensorwire-", ".partial"

func stageName() string { return stagePrefix + rand.Text() + stageSuffix }

// stage is a new file or directory beside the path that it will replace, so that path is always whole.
type stage struct {
	Target
	root      *Root
	path      string
	format    string
	directory bool
	discard   func() // removes whatever has the stage's name; it may be called again
}

func newStage(job *Job, path string, plan *Plan) (*stage, error) {
	s := &stage{root: job.Root, path: path, format: plan.Format, directory: plan.Directory}
	old, err := s.replaceable(job)
	if err != nil {
		return nil, err
	}
	folderPath, name := filepath.Split(path)
	if name == "" || name == "." || name == ".." {
		return nil, status.Invalidf("it names a directory")
	}
	if err := s.root.MkdirAll(folderPath+".", 0o777); err != nil {
		return nil, err
	}
	if s.Folder, err = s.root.OpenRoot(folderPath + "."); err != nil {
		return nil, err
	}
	s.Name = stageName()
	s.discard = sync.OnceFunc(func() {
		_ = s.Folder.RemoveAll(s.Name) // what stays is safe to delete
		s.root.mu.Lock()
		delete(s.root.staged, s)
		s.root.mu.Unlock()
		s.Folder.Close()
	})
	if err := s.create(); err != nil {
		s.discard()
		return nil, err
	}
	s.takeMode(old, 0o200)
	return s, nil
}

// create makes the file or directory, which Root.Close removes until it is discarded.
func (s *stage) create() error {
	s.root.mu.Lock()
	defer s.root.mu.Unlock()
	if s.root.staged == nil {
		return status.Errorf(status.Unavailable, "the worker is stopping")
	}
	s.root.staged[s] = true
	if s.directory {
		return s.Folder.Mkdir(s.Name, 0o777)
	}
	return s.Folder.WriteFile(s.Name, nil, 0o666)
}

func (s *stage) takeMode(old fs.FileInfo, more fs.FileMode) {
	if old != nil && old.IsDir() == s.directory {
		_ = s.Folder.Chmod(s.Name, old.Mode().Perm()|more) // some file systems have no modes
	}
}

// replaceable describes what is at the path, if anything. A directory is replaced only if it holds
// data of the same format and nothing else, or is a store of that format.
func (s *stage) replaceable(job *Job) (fs.FileInfo, error) {
	// Stat follows a final link, which renaming would not, so one that leads outside is refused.
	old, err := s.root.Stat(s.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case !old.IsDir() || s.format == "":
		return old, checkRegular(old)
	case formats[s.format].Claims(s.root, s.path, nil):
		return old, nil
	}
	var other string
	f := finder{job: job, given: s.path}
	if err := f.addBeneath(s.path, func(name string) { other = name }); err != nil {
		return nil, err
	}
	if len(f.parts) > 0 && f.parts[0].Format != s.format {
		other = string(f.parts[0].Path)
	}
	if other != "" {
		return nil, status.Errorf(status.FailedPrecondition, "it is a directory with other data, such as %q, which would be lost", other)
	}
	return old, nil
}

// commit gives the stage its final name. What it replaces may be left under the stage's name.
func (s *stage) commit(job *Job) error {
	old, err := s.replaceable(job)
	if err != nil {
		return err
	}
	if s.directory {
		// Each share has flushed its files, but not the names in the directories.
		err := fs.WalkDir(s.Folder.FS(), s.Name, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				syncDirectory(s.Folder, name)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	if err := job.Err(); err != nil {
		return err
	}
	s.takeMode(old, 0)
	if err := s.rename(filepath.Base(s.path), old != nil && (s.directory || old.IsDir())); err != nil {
		return err
	}
	syncDirectory(s.Folder, ".")
	return nil
}

// rename holds the root's lock, so that Close cannot be half way through removing the stage.
func (s *stage) rename(final string, swap bool) error {
	s.root.mu.Lock()
	defer s.root.mu.Unlock()
	if !swap {
		return s.Folder.Rename(s.Name, final)
	}
	if exchange(s.Folder, s.Name, final) == nil {
		return nil
	}
	return s.swapInSteps(final)
}

// swapInSteps is for file systems such as NFS, which cannot exchange two names. If the machine
// fails between its steps, the old data is whole under a name that ends in ".old".
func (s *stage) swapInSteps(final string) error {
	aside := stagePrefix + rand.Text() + ".old"
	if err := s.Folder.Rename(final, aside); err != nil {
		return err
	}
	if err := s.Folder.Rename(s.Name, final); err != nil {
		return errors.Join(err, s.Folder.Rename(aside, final))
	}
	_ = s.Folder.Rename(aside, s.Name) // the write has succeeded
	return nil
}

func syncDirectory(folder *os.Root, name string) {
	if directory, err := folder.Open(name); err == nil {
		_ = directory.Sync() // not every file system can
		directory.Close()
	}
}

// Create writes a file, by a name beneath a target's folder, and flushes it to the disk.
func (t Target) Create(name string, write func(io.Writer) error) error {
	file, err := t.Folder.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o666)
	if err != nil {
		return err
	}
	if err = write(spill.Writer{To: file}); err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}
