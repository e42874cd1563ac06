package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/tensorwire/tensorwire/core/remote/auth"
	"github.com/tensorwire/tensorwire/core/remote/native"
	"github.com/tensorwire/tensorwire/proto/wirepb"
)

func runStatus(args []string) error {
	flags := flag.NewFlagSet("status", flag.ContinueOnError)
	dir := flags.String("credentials", os.Getenv(credentialsVariable), "use the credentials in `DIR` (default: $"+credentialsVariable+")")
	timeout := flags.Float64("timeout", 5, "give up on a worker after `SECONDS` (default 5)")
	rest, err := parse(flags, "[OPTIONS] ADDRESS...", args)
	if err != nil {
		return err
	}
	addresses := strings.FieldsFunc(strings.Join(rest, ","), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	if len(addresses) == 0 {
		return errors.New("name a worker: tensorwire status HOST:PORT")
	}
	for i := range addresses {
		if addresses[i], err = parseAddress(addresses[i]); err != nil {
			return err
		}
	}
	if !(*timeout > 0 && *timeout < 1e9) {
		return fmt.Errorf("--timeout must be a positive number of seconds, not %v", *timeout)
	}
	credentials, err := auth.Load(*dir)
	if err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(context.Background(), time.Duration(*timeout*float64(time.Second)))
	defer cancel()
	responses, failures := make([]*wirepb.StatusResponse, len(addresses)), make([]error, len(addresses))
	var asking sync.WaitGroup
	for i, address := range addresses {
		asking.Go(func() { responses[i], failures[i] = native.Status(ctx, address, credentials) })
	}
	asking.Wait()
	failed := 0
	for i, address := range addresses {
		if failures[i] != nil {
			failed++
			fmt.Printf("%s  no status: %s\n", address, printable(failures[i].Error()))
		} else {
			writeStatus(os.Stdout, address, responses[i])
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d of %s gave no status", failed, plural(int64(len(addresses)), "worker"))
	}
	return nil
}

func writeStatus(w io.Writer, address string, status *wirepb.StatusResponse) {
	fmt.Fprintf(w, "%s  tensorwire %s, up %v\n", address, printable(status.GetWorker().GetVersion()), time.Duration(status.GetUptimeSeconds())*time.Second)
	fmt.Fprintf(w, "  devices    %d\n", status.GetWorker().GetDevices())
	fmt.Fprintf(w, "  memory     %s of %s\n", formatSize(status.GetLiveBytes()), formatSize(status.GetMemoryLimit()))
	if spilled := status.GetSpilledBytes(); spilled > 0 {
		fmt.Fprintf(w, "  spilled    %s\n", formatSize(spilled))
	}
	for i, a := range status.GetWorker().GetAccelerators() {
		fmt.Fprintf(w, "  %-10s %s of %s, %s\n", printable(fmt.Sprint(a.GetType(), ":", i)),
			formatSize(a.GetLiveBytes()), formatSize(a.GetMemoryLimit()), printable(a.GetModel()))
	}
	if names := publishedNames(status.GetPublished()); len(names) > 0 {
		fmt.Fprintf(w, "  published  %s\n", printable(strings.Join(names, ", ")))
	}
	fmt.Fprintf(w, "  clients    %d\n", len(status.GetClients()))
	for _, client := range status.GetClients() {
		state := "connected"
		if !client.GetConnected() {
			state = "disconnected"
		}
		fmt.Fprintf(w, "    %s: %s, %s, %s, %s run\n", printable(client.GetAddress()), state,
			plural(client.GetLiveTensors(), "tensor"), formatSize(client.GetLiveBytes()), plural(client.GetOpsRun(), "op"))
	}
}

// publishedNames returns the names that users gave. A client stores each member of a published
// value under a JSON list that begins with the name.
func publishedNames(keys []string) []string {
	names := slices.Clone(keys)
	for i, key := range keys {
		var parts []any
		if json.Unmarshal([]byte(key), &parts) == nil && len(parts) > 0 {
			names[i] = fmt.Sprint(parts[0])
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// printable escapes what a terminal would obey rather than show.
func printable(text string) string {
	var shown strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			shown.WriteRune(r)
		} else {
			shown.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return shown.String()
}

func plural(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
