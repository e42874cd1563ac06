// Command tensorwire runs a worker, makes credentials, and shows workers' status.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"

	"github.com/tensorwire/tensorwire/core/remote/auth"
	"github.com/tensorwire/tensorwire/core/remote/wire"
)

const usage = `Usage: tensorwire COMMAND [OPTIONS]

Commands:
  worker        Serve this machine's devices to Tensorwire and TensorFlow clients
  credentials   Write a token and TLS certificates to a directory
  status        Show workers' devices, memory and clients

"tensorwire COMMAND --help" lists a command's options. --version prints the release.
`

// errUsage means that a message about the command line has been printed.
var errUsage = errors.New("usage")

func main() {
	switch err := run(os.Args[1:]); {
	case err == nil, errors.Is(err, flag.ErrHelp):
	case errors.Is(err, errUsage):
		os.Exit(2)
	default:
		fmt.Fprintln(os.Stderr, "tensorwire:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) == 0 {
		fmt.Fprint(os.Stderr, usage)
		return errUsage
	}
	switch args[0] {
	case "worker":
		return runWorker(args[1:])
	case "credentials":
		return runCredentials(args[1:])
	case "status":
		return runStatus(args[1:])
	case countCommand:
		return runCount()
	case "--version", "-version", "version":
		fmt.Println("tensorwire", wire.Version)
	case "--help", "-help", "-h", "help":
		fmt.Print(usage)
	default:
		fmt.Fprintf(os.Stderr, "tensorwire: unknown command %q\n\n%s", args[0], usage)
		return errUsage
	}
	return nil
}

// parse reads flags wherever they stand among the other arguments, which it returns.
func parse(flags *flag.FlagSet, synopsis string, args []string) (rest []string, err error) {
	flags.Usage = func() {}
	for {
		if err := flags.Parse(args); errors.Is(err, flag.ErrHelp) {
			printHelp(flags, synopsis)
			return nil, err
		} else if err != nil {
			fmt.Fprintf(os.Stderr, "Try \"tensorwire %s --help\".\n", flags.Name())
			return nil, errUsage
		}
		if flags.NArg() == 0 {
			return rest, nil
		}
		rest, args = append(rest, flags.Arg(0)), flags.Args()[1:]
	}
}

func printHelp(flags *flag.FlagSet, synopsis string) {
	fmt.Printf("Usage: tensorwire %s %s\n\n", flags.Name(), synopsis)
	flags.VisitAll(func(f *flag.Flag) {
		if value, help := flag.UnquoteUsage(f); help != "" { // one without help is for our own launchers
			fmt.Printf("  %-24s %s\n", "--"+f.Name+" "+value, help)
		}
	})
}

func runCredentials(args []string) error {
	dirs, err := parse(flag.NewFlagSet("credentials", flag.ContinueOnError), "DIR", args)
	if err != nil {
		return err
	}
	if len(dirs) != 1 {
		return errors.New("name one directory: tensorwire credentials DIR")
	}
	if err := auth.Write(dirs[0]); err != nil {
		return err
	}
	fmt.Printf("wrote credentials to %s; copy it to every worker and client, and keep it secret\n", dirs[0])
	return nil
}
