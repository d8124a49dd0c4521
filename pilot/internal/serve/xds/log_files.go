package xds

import (
	"regexp"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// Envoy refuses a whole listener if it cannot open the file of an access log. It would then keep the policies in the
// listener that it had. So the deriver is told of the file, and makes the listener without it for as long as the stream
// that failed lasts. A pod that has been given a volume for the file has a new stream.

var unopenedFile = regexp.MustCompile(`unable to open file '([^\n]+?)': `)

// The bounds on what one stream can report.
const (
	maxUnwritableFiles = 64
	maxPathBytes       = 4096
)

// noteUnwritable takes Envoy's reason for refusing listeners.
func (w *ownedWatch) noteUnwritable(reason string) {
	s := w.store
	for _, match := range unopenedFile.FindAllStringSubmatch(reason, -1) {
		file := ir.LogFile{Proxy: w.key.Proxy, Path: strings.Clone(match[1])}
		if len(w.unwritable) == maxUnwritableFiles || len(file.Path) > maxPathBytes ||
			slices.Contains(w.unwritable, file) {
			continue
		}
		w.unwritable = append(w.unwritable, file)
		s.mu.Lock()
		if s.ownedResources.unwritable[file]++; s.ownedResources.unwritable[file] == 1 {
			s.deriver.Unwritable(file, true)
		}
		s.mu.Unlock()
	}
}

// forgetUnwritable is for a stream that has ended. The caller holds the store's write lock.
func (w *ownedWatch) forgetUnwritable() {
	streams := w.store.ownedResources.unwritable
	for _, file := range w.unwritable {
		if streams[file]--; streams[file] == 0 {
			delete(streams, file)
			w.store.deriver.Unwritable(file, false)
		}
	}
}
