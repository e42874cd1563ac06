// Command h100 compiles the programs that workers have dumped for an H100, on a machine with no GPU.
//
//	h100 [-plugin PATH] [-jobs N] FOLDER...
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
	serve := flag.Bool("serve", false, "compile the files that the input names, and answer each with a line")
	flag.Parse()
	if *serve {
		if err := compileInput(*plugin); err != nil {
			log.Fatal(err)
		}
		return
	}
	began := time.Now()
	files := programsIn(flag.Args())
	if len(files) == 0 {
		log.Fatal("there are no programs in ", flag.Args())
	}
	checkRounding(*plugin)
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
	fmt.Printf("%d programs for an H100 in %.0f s: %d failed\n", len(files), time.Since(began).Seconds(), failed.Load())
	if failed.Load() > 0 {
		os.Exit(1)
	}
}

func programsIn(folders []string) (files []string) {
	for _, folder := range folders {
		entries, err := os.ReadDir(folder)
		if err != nil {
			log.Fatal(err)
		}
		for _, entry := range entries {
			if filepath.Ext(entry.Name()) == ".mlir" {
				files = append(files, filepath.Join(folder, entry.Name()))
			}
		}
	}
	return files
}

// child is a process that compiles. It is started when it is needed.
type child struct {
	plugin string
	// environment is this process's if nil.
	environment []string
	process     *exec.Cmd
	input       io.WriteCloser
	answers     *bufio.Scanner
	log         bytes.Buffer
}

func (c *child) start() {
	c.log.Reset()
	c.process = exec.Command("/proc/self/exe", "-serve", "-plugin", c.plugin)
	c.process.Env = c.environment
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
