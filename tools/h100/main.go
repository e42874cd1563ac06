// Command h100 compiles the programs that workers have dumped for an H100, on a machine with no GPU.
//
//	h100 [-plugin PATH] [-jobs N] [-all] FOLDER...
//
// Children do the compiling, so a program that ends the compiler's process is reported like any other.
package main

import (
	"bufio"
	"bytes"
	_ "embed"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tensorwire/tensorwire/core/pjrt"
	"github.com/tensorwire/tensorwire/core/pjrt/cuda"
	"github.com/tensorwire/tensorwire/core/status"
)

//go:embed h100.textproto
var target string

const ready = "ready"

func main() {
	log.SetFlags(0)
	plugin := flag.String("plugin", cuda.Name, "the CUDA plugin's path; by default it is found as a worker finds it")
	jobs := flag.Int("jobs", runtime.GOMAXPROCS(0), "how many programs to compile at once")
	all := flag.Bool("all", false, "also compile the programs that have no op, with its dtypes, that an earlier one lacks")
	serve := flag.Bool("serve", false, "compile the files that the input names, and answer each with a line")
	flag.Parse()
	if *serve {
		if err := compileInput(*plugin); err != nil {
			log.Fatal(err)
		}
		return
	}
	began := time.Now()
	files, total := choose(flag.Args(), *all)
	if total == 0 {
		log.Fatal("there are no programs in ", flag.Args())
	}
	var next, failed atomic.Int64
	var running sync.WaitGroup
	for range min(*jobs, len(files)) {
		running.Go(func() {
			c := &child{plugin: *plugin}
			defer c.stop()
			for i := next.Add(1) - 1; i < int64(len(files)); i = next.Add(1) - 1 {
				if fault := c.compile(files[i]); fault != "" {
					failed.Add(1)
					fmt.Printf("%s: %s\n", files[i], fault)
				}
			}
		})
	}
	running.Wait()
	fmt.Printf("compiled %d of %d programs for an H100 in %.0f s: %d failed\n", len(files), total, time.Since(began).Seconds(), failed.Load())
	if failed.Load() > 0 {
		os.Exit(1)
	}
}

var (
	opName = regexp.MustCompile(`(?:stablehlo|chlo|mhlo)\.\w+`)
	// This gives the element's type, after any sizes.
	tensorType = regexp.MustCompile(`tensor<(?:\d+x)*([\w<]+)`)
)

// uses lists each op of a program with its dtypes.
func uses(text []byte) (found []string) {
	var open []string // the ops whose regions have begun
	for line := range strings.Lines(string(text)) {
		name := opName.FindString(line)
		switch {
		case strings.HasSuffix(line, "{\n") && name != "":
			open = append(open, name)
			continue
		case strings.HasPrefix(line, "})") && len(open) > 0:
			name, open = open[len(open)-1], open[:len(open)-1]
		case name == "":
			continue
		}
		found = append(found, name+tensorType.ReplaceAllString(line[strings.LastIndex(line, " : ")+1:], "$1"))
	}
	return found
}

// choose returns the files to compile, and how many there are.
func choose(folders []string, all bool) (chosen []string, total int) {
	seen := map[string]bool{}
	for _, folder := range folders {
		entries, err := os.ReadDir(folder)
		if err != nil {
			log.Fatal(err)
		}
		for _, entry := range entries {
			if filepath.Ext(entry.Name()) != ".mlir" {
				continue
			}
			file, known := filepath.Join(folder, entry.Name()), len(seen)
			for _, use := range uses(status.Must(os.ReadFile(file))) {
				seen[use] = true
			}
			if total++; all || len(seen) > known {
				chosen = append(chosen, file)
			}
		}
	}
	return chosen, total
}

// child is a process that compiles. It is started when it is needed.
type child struct {
	plugin  string
	process *exec.Cmd
	input   io.WriteCloser
	answers *bufio.Scanner
	log     bytes.Buffer
}

func (c *child) start() {
	c.log.Reset()
	c.process = exec.Command("/proc/self/exe", "-serve", "-plugin", c.plugin)
	c.input, c.process.Stderr = status.Must(c.process.StdinPipe()), &c.log
	c.answers = bufio.NewScanner(status.Must(c.process.StdoutPipe()))
	if err := c.process.Start(); err != nil {
		log.Fatal(err)
	}
	if !c.answers.Scan() || c.answers.Text() != ready {
		log.Fatal(c.stop())
	}
}

// stop returns the start of what the process logged.
func (c *child) stop() string {
	if c.process != nil {
		_, _ = c.input.Close(), c.process.Wait() // its log says what went wrong
		c.process = nil
	}
	return fmt.Sprintf("%.2000s", &c.log)
}

// compile returns "" or what went wrong.
func (c *child) compile(file string) string {
	if c.process == nil {
		c.start()
	}
	if _, err := fmt.Fprintln(c.input, file); err != nil || !c.answers.Scan() {
		return "the compiler ended its process: " + c.stop()
	}
	return c.answers.Text()
}

func compileInput(accelerator string) (err error) {
	defer status.Recover(&err)
	_ = os.Setenv("TF_CPP_MIN_LOG_LEVEL", "3") // the name is valid
	installed := status.Must(cuda.Find(accelerator))
	if err := installed.Load(); err != nil {
		return err
	}
	h100 := status.Must(status.Must(pjrt.Open(installed.Plugin)).NewTopology(pjrt.Options{"topology": "1x1x1", "target_config": target}))
	fmt.Println(ready)
	for files := bufio.NewScanner(os.Stdin); files.Scan(); {
		fault := ""
		if err := h100.Check(status.Must(os.ReadFile(files.Text()))); err != nil {
			fault = strings.Join(strings.Fields(err.Error()), " ")
		}
		fmt.Printf("%.1000s\n", fault)
	}
	return nil
}
