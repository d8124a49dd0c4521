// Command meshprobe measures control planes side by side, from outside, on one real API server.
//
//	meshprobe [flags] "[LABEL:] [VARIABLE=value ...] PROGRAM" ...
//
// It prints a table, whose ratios are the first program's figure over each other's. docs/reference/performance.md describes
// the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

// suite is a cluster, and what each program goes through on it.
type suite struct {
	// clients is the default number of proxies.
	clients int
	seed    func(context.Context, *bench) error
	run     func(*trial, context.Context) error
}

var suites = map[string]suite{
	"steady":  {100, seedSteady, (*trial).steady},
	"awkward": {100, seedAwkward, (*trial).awkward},
	"secure":  {500, seedSecure, (*trial).secure},
	"greedy":  {2 * samples, seedGreedy, (*trial).greedy},
}

func main() {
	var b bench
	flag.StringVar(&b.suite, "suite", "steady", "steady, awkward, secure or greedy")
	flag.IntVar(&b.pods, "pods", 20000, "pods; a multiple of 400")
	flag.IntVar(&b.clients, "clients", 0, "connected proxies (default 100, and 500 in the secure suite)")
	flag.IntVar(&b.events, "events", 600, "readiness changes in the churn phase")
	flag.IntVar(&b.rate, "rate", 40, "readiness changes a second in the churn phase")
	chart := flag.String("chart", "", "also draw the figures into this SVG file")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	results, err := b.compare(ctx, flag.Args())
	stop()
	if len(results) > 0 { // A program that fails does not take the others' figures with it.
		fmt.Printf("%s\n\n%s", &b, table(results))
		if *chart != "" {
			err = errors.Join(err, os.WriteFile(*chart, draw(b.String(), results), 0o644))
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "meshprobe:", err)
		os.Exit(1)
	}
}

// bench is the work that every program is given.
type bench struct {
	suite                       string
	pods, clients, events, rate int

	*harness.Cluster
	dir    string
	layout layout
	store  *harness.Store
}

func (b *bench) String() string {
	return fmt.Sprintf("The %s suite: %d pods and %d proxies", b.suite, b.pods, b.clients)
}

func (b *bench) compare(ctx context.Context, programs []string) (results []result, err error) {
	s, known := suites[b.suite]
	switch {
	case len(programs) == 0:
		return nil, errors.New("name a program to measure")
	case !known:
		return nil, fmt.Errorf("-suite: %q is not steady, awkward, secure or greedy", b.suite)
	case b.pods <= 0 || b.pods%(2*podsPerNamespace) != 0:
		return nil, fmt.Errorf("-pods: %d is not a positive multiple of %d", b.pods, 2*podsPerNamespace)
	case b.clients < 0 || b.events <= 0 || b.rate <= 0:
		return nil, errors.New("-clients, -events and -rate must be above 0")
	case b.clients == 0:
		b.clients = s.clients
	}
	b.events = min(b.events, b.pods-loneChanges) // Each takes a pod of its own.
	var trials []*trial
	for _, program := range programs {
		t, err := newTrial(b, program)
		if err != nil {
			return nil, err
		}
		trials = append(trials, t)
	}
	if b.dir, err = os.MkdirTemp("", "meshprobe"); err != nil {
		return nil, err
	}
	defer os.RemoveAll(b.dir)
	if b.Cluster, err = harness.StartCluster(ctx, b.dir); err != nil {
		return nil, err
	}
	defer b.Stop()
	if b.store, err = b.NewStore(); err != nil {
		return nil, err
	}
	if err := errors.Join(b.InstallCRDs(ctx), s.seed(ctx, b), b.store.Flush()); err != nil {
		return nil, err
	}
	for _, t := range trials {
		if failure := t.measure(ctx, s.run); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", t.label, failure))
		}
		results = append(results, t.result)
	}
	return results, err
}
