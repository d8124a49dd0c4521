// Command meshprobe measures control planes side by side, from outside, on one real API server.
//
//	meshprobe [flags] "[VARIABLE=value ...] PROGRAM" ...
//
// docs/performance.md describes the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"text/tabwriter"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

func main() {
	var l load
	flag.IntVar(&l.pods, "pods", 20000, "pods; a multiple of 10, at least 200")
	flag.IntVar(&l.clients, "clients", 100, "connected proxies")
	flag.IntVar(&l.events, "events", 600, "readiness changes in the churn phase")
	flag.IntVar(&l.rate, "rate", 40, "readiness changes a second in the churn phase")
	flag.BoolVar(&l.policy, "policy", true, "end with a mesh-wide policy change")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := compare(ctx, l, flag.Args())
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "meshprobe:", err)
		os.Exit(1)
	}
}

func compare(ctx context.Context, l load, programs []string) error {
	if len(programs) == 0 || l.events+loneChanges > l.pods {
		return errors.New("name a program, and ask for fewer events than pods")
	}
	dir, err := os.MkdirTemp("", "meshprobe")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	c, err := harness.StartCluster(ctx, dir)
	if err != nil {
		return err
	}
	defer c.Stop()
	if err := errors.Join(c.InstallCRDs(ctx), seed(ctx, c, l.pods)); err != nil {
		return err
	}
	var results [][]figure
	for _, program := range programs {
		t := &trial{Cluster: c, dir: dir, load: l}
		if err = t.warmUp(ctx, program); err == nil {
			err = t.run(ctx, program)
		}
		if err != nil {
			return fmt.Errorf("%s: %w (so far: %v)", program, err, t.figures)
		}
		results = append(results, t.figures)
	}
	return report(l, programs, results)
}

func report(l load, programs []string, results [][]figure) error {
	fmt.Printf("%d pods, %d proxies, %d changes at %d/s; ratios are A over each other program\n", l.pods, l.clients, l.events, l.rate)
	for i, program := range programs {
		fmt.Printf("%c: %s\n", 'A'+i, program)
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for row, first := range results[0] {
		fmt.Fprintf(table, "%s\t%.2f", first.Name, first.Value)
		for _, other := range results[1:] {
			fmt.Fprintf(table, "\t%.2f (%.1fx)", other[row].Value, first.Value/other[row].Value)
		}
		fmt.Fprintln(table)
	}
	return table.Flush()
}
