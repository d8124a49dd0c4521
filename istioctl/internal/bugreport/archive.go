// Package bugreport gathers the state of a mesh into an archive that can be given to other people.
//
// No Secret is collected. Every part passes through package redact at its strict level, in the one place that writes
// to the archive. A part that cannot be collected is listed, and does not stop the others.
package bugreport

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mizzen-mesh/mizzen/internal/document"
	"github.com/mizzen-mesh/mizzen/internal/printable"
	"github.com/mizzen-mesh/mizzen/internal/redact"
)

const (
	// maxPart and maxArchive are in bytes, before compression.
	maxPart    = 64 << 20
	maxArchive = 2 << 30
	// partTimeout keeps a pod that does not answer from using up the time of the rest.
	partTimeout = 2 * time.Minute

	folder = "bug-report"
	// MissingFile lists the parts that could not be collected.
	MissingFile = "missing.txt"
)

// Part is one file of the archive.
type Part struct {
	// Name is its path. If that ends with .json or .yaml, Collect returns JSON, and otherwise text.
	Name string
	// Collect may return some content beside an error. With neither, there is no file.
	Collect func(context.Context) ([]byte, error)
}

type archive struct {
	now time.Time
	// mu is also held while a part is redacted, which takes many times its size in memory.
	mu      sync.Mutex
	tar     *tar.Writer
	room    int
	missing []string
}

// Write collects some parts at a time, and writes them as a tar.gz. It returns a line for each that is missing or
// incomplete. Once ctx ends, that is all the rest. It fails only if out does.
func Write(ctx context.Context, out io.Writer, parts []Part, concurrency int) (missing []string, _ error) {
	compressed := gzip.NewWriter(out)
	a := &archive{now: time.Now(), tar: tar.NewWriter(compressed), room: maxArchive}
	collecting, ctx := errgroup.WithContext(ctx)
	collecting.SetLimit(concurrency)
	for _, part := range parts {
		collecting.Go(func() error {
			content, err := collect(ctx, part)
			return a.add(part.Name, content, err)
		})
	}
	if err := collecting.Wait(); err != nil {
		return nil, err
	}
	slices.Sort(a.missing)
	var list strings.Builder
	for _, line := range a.missing {
		list.WriteString(line + "\n")
	}
	return a.missing, errors.Join(a.write(MissingFile, []byte(list.String())), a.tar.Close(), compressed.Close())
}

func collect(ctx context.Context, part Part) (content []byte, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, partTimeout, fmt.Errorf("there was no answer within %v", partTimeout))
	defer cancel()
	if err = ctx.Err(); err == nil {
		content, err = part.Collect(ctx)
	}
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return content, err
}

// add takes what a part's Collect has returned.
func (a *archive) add(name string, content []byte, failure error) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	var refusal error
	switch {
	case len(content) > maxPart:
		refusal = fmt.Errorf("it is larger than the limit of %d MiB", maxPart>>20)
	case len(content) > 0:
		if content, refusal = clean(name, content); len(content) > a.room {
			refusal = fmt.Errorf("the archive has reached its limit of %d MiB; use --include or --duration",
				maxArchive>>20)
		}
	}
	if err := errors.Join(failure, refusal); err != nil {
		cause := strings.ReplaceAll(redact.Text(err.Error()), "\n", "; ")
		a.missing = append(a.missing, printable.Line(name+": "+cause))
	}
	if refusal != nil || len(content) == 0 {
		return nil
	}
	a.room -= len(content)
	return a.write(name, content)
}

// clean refuses data that does not parse, since its credentials could not be found by their fields.
func clean(name string, content []byte) ([]byte, error) {
	extension := path.Ext(name)
	if extension != ".json" && extension != ".yaml" {
		return []byte(redact.Text(string(content))), nil
	}
	hidden, err := redact.Strict.JSON(content)
	if err != nil {
		return nil, err
	} else if extension == ".yaml" {
		return document.Marshal(hidden)
	}
	var indented bytes.Buffer
	err = json.Indent(&indented, hidden, "", "  ")
	return append(indented.Bytes(), '\n'), err
}

func (a *archive) write(name string, content []byte) error {
	err := a.tar.WriteHeader(&tar.Header{
		Name: path.Join(folder, name), Mode: 0o644, Size: int64(len(content)), ModTime: a.now,
	})
	if err == nil {
		_, err = a.tar.Write(content)
	}
	return err
}
