// Package traffic reads the records of real calls: from the proxies through the API server, from files and from
// Prometheus. What it could not read, it reports as gaps.
package traffic

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/mizzen-mesh/mizzen/internal/connect"
	"github.com/mizzen-mesh/mizzen/internal/flow"
)

// Sources says what to read.
type Sources struct {
	// Cluster is nil unless some of Logs, Connections and Counters are set.
	Cluster                     *connect.Cluster
	Logs, Connections, Counters bool
	// Files has paths. The path "-" stands for Stdin.
	Files      []string
	Stdin      io.Reader
	Prometheus *Prometheus

	// Since is how far to look back. With 0, that is as far as there are records.
	Since time.Duration
	Namer flow.Namer
	// Filter says which calls are wanted.
	Filter Filter
}

// reading is one pass over the sources.
type reading struct {
	*Sources
	began time.Time

	mu  sync.Mutex // For the rest, and for the namer.
	use func(*flow.Record)
	gaps
}

func (s *Sources) newReading(use func(*flow.Record)) *reading {
	return &reading{Sources: s, began: time.Now(), use: use}
}

// start is zero if there is no limit.
func (r *reading) start() (t time.Time) {
	if r.Since > 0 {
		return r.began.Add(-r.Since)
	}
	return t
}

// take passes on a record from the named source, if it is wanted.
func (r *reading) take(source string, record *flow.Record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case !r.Namer.Name(record):
		r.note(foreign, source)
	case r.Filter.hasParties(record.Call):
		if r.Since > 0 && record.Last.IsZero() {
			r.note(timeless, source)
		}
		r.use(record)
	}
}

// report is for a gap, from any goroutine.
func (r *reading) report(kind gapKind, format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.note(kind, fmt.Sprintf(format, args...))
}

// finish reports what a reader has skipped.
func (r *reading) finish(source string, reader *flow.Reader) {
	if n := reader.Unparsed; n > 0 {
		r.report(unparsed, "%d in %s (the first is line %d)", n, source, reader.FirstUnparsed)
	}
	if n := reader.Skipped; n > 0 {
		r.report(overRate, "%d at %s", n, source)
	}
	reader.Unparsed, reader.Skipped = 0, 0
}

func (r *reading) all(ctx context.Context) error {
	if r.Cluster != nil {
		if err := r.cluster(ctx); err != nil {
			return err
		}
	}
	for _, path := range r.Files {
		if err := r.file(path); err != nil {
			return err
		}
	}
	if r.Prometheus != nil {
		return r.history(ctx)
	}
	return nil
}

func (r *reading) file(path string) error {
	in, name, start := r.Stdin, "standard input", r.start()
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		in, name = file, path
	}
	records := 0
	reader := flow.Reader{Use: func(record *flow.Record) {
		if records++; record.Last.IsZero() || !record.Last.Before(start) {
			r.take(name, record)
		}
	}}
	if err := flow.Lines(in, reader.Line); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if r.finish(name, &reader); records == 0 {
		r.report(empty, "%s", name)
	}
	r.saved = append(r.saved, reader.Gaps...)
	return nil
}

// Flows returns the distinct flows. Its memory follows their number.
func (s *Sources) Flows(ctx context.Context) (flow.Traffic, error) {
	var table flow.Table
	r := s.newReading(table.Add)
	if err := r.all(ctx); err != nil {
		return flow.Traffic{}, err
	}
	traffic := table.Traffic()
	traffic.Flows, traffic.Gaps = s.explained(traffic.Flows), append(r.list(), traffic.Gaps...)
	return traffic, nil
}

// explained keeps the flows with a verdict that is wanted, which their explanations can change.
func (s *Sources) explained(flows []flow.Flow) []flow.Flow {
	kept := flows[:0]
	for i := range flows {
		if s.Namer.Explain(&flows[i]); s.Filter.hasVerdict(flows[i].Verdict) {
			kept = append(kept, flows[i])
		}
	}
	return kept
}
