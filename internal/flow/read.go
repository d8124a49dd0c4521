package flow

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"regexp"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxLine is the longest line that is read. Envoy takes 60 KiB of headers.
	maxLine = 128 << 10
	// maxText is where a path, a host or a cause is cut. The refusal log cuts a path there too.
	maxText = 256
)

// Author says who has written a text, and so which records it can have. A tenant who runs a proxy decides what that
// prints, and must not be taken for a ztunnel.
type Author uint8

// The authors. A user's file can have anything.
const (
	ByUser Author = iota
	ByZtunnel
	ByEnvoy
)

func (a Author) canBe(w Witness) bool {
	// A gateway counts its connections under the same labels as a caller's ztunnel.
	return a == ByUser || w != Saved && (w == CallerCounter || (a == ByEnvoy) == (w >= RefusalLog))
}

// Reader turns lines into records. It reads the logs of ztunnel and of Envoy, their pages of metrics, and saved flows.
type Reader struct {
	Author Author
	// Use gets each record, which is valid only until it returns.
	Use func(*Record)

	// Unparsed counts the lines that were skipped, and FirstUnparsed is the number of the first. A proxy's lines about
	// other things than calls are not among them.
	Unparsed, FirstUnparsed int64
	// Skipped counts the lines that a refusal log says it has left out.
	Skipped int64
	// Gaps are those that were saved with the flows.
	Gaps []Gap

	number int64
	line   logLine
	record Record
	// message is the kind of one that has not ended, if there is one.
	message outcome
}

// maxSavedGaps bounds [Reader.Gaps].
const maxSavedGaps = 100

// Lines calls use for each line of a text, without its ending. One that is too long is given as nil.
func Lines(text io.Reader, use func(line []byte)) error {
	text = bufio.NewReaderSize(text, maxLine) // The decoder reads only 4 KiB at a time.
	lines := bufio.NewReaderSize(transform.NewReader(text, unicode.BOMOverride(transform.Nop)), maxLine)
	for {
		line, tooLong, err := lines.ReadLine()
		for more := tooLong; more && err == nil; line = nil {
			_, more, err = lines.ReadLine()
		}
		if err == nil || tooLong {
			use(line)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// Line reads one line, as [Lines] gives it.
func (r *Reader) Line(line []byte) {
	r.number++
	result := unparsed
	if line != nil {
		r.line, r.record = logLine{}, Record{}
		result = r.read(withoutPrefix(line))
	}
	switch result {
	case call:
		r.use(&r.record)
	case unparsed:
		r.skip()
	}
}

func (r *Reader) use(record *Record) {
	if r.Author.canBe(record.Witness) {
		r.Use(record)
	} else {
		r.skip()
	}
}

func (r *Reader) skip() {
	if r.Unparsed++; r.Unparsed == 1 {
		r.FirstUnparsed = r.number
	}
}

// outcome says what a line has turned out to be.
type outcome uint8

const (
	unparsed outcome = iota
	otherLine
	// settings is a line of the YAML that ztunnel and pilot-agent print when they start. An empty line ends that.
	settings
	// envoyMessage is one of several lines, such as a request's headers. The last of them names a thread.
	envoyMessage
	call
)

// logLine has the fields of every log, so that a line is decoded once.
type logLine struct {
	Time     string `json:"time"`
	Level    string `json:"level"`
	Error    string `json:"error"`
	Duration scalar `json:"duration"`
	Gap      *Gap   `json:"gap"`
	ztunnelLine
	envoyLine
}

// scalar is a number or a plain text in JSON. Logs have both under one key.
type scalar string

func (s *scalar) UnmarshalJSON(text []byte) error {
	if string(text) != "null" {
		*s = scalar(bytes.Trim(text, `"`))
	}
	return nil
}

// withoutPrefix drops what kubectl logs adds with --prefix and --timestamps, and what a node's log file has.
func withoutPrefix(line []byte) []byte {
	if bytes.HasPrefix(line, []byte("[pod/")) {
		_, line, _ = bytes.Cut(line, []byte("] "))
	}
	if !startsWithDate(line) {
		return bytes.TrimSpace(line)
	}
	if end := bytes.IndexAny(line, " \t"); end > 0 && line[end] == ' ' {
		line = bytes.TrimPrefix(bytes.TrimPrefix(line[end+1:], []byte("stdout F ")), []byte("stderr F "))
	}
	return bytes.TrimSpace(line)
}

func startsWithDate[T string | []byte](text T) bool {
	return len(text) >= len("2006-01-02T15:04:05Z") && text[4] == '-' && text[7] == '-' && text[10] == 'T'
}

var (
	// otherLog matches the start of a line in Envoy's own log format, or in that of Go's package log.
	otherLog   = regexp.MustCompile(`^(\[\d{4}-\d\d-\d\d|\d{4}/\d\d/\d\d) `)
	threadMark = regexp.MustCompile(`(^|\t)thread=\d+$`)
	sample     = regexp.MustCompile(`^[a-zA-Z_:][\w:]*(\{| [-+\d])`)
)

func (r *Reader) read(line []byte) outcome {
	switch {
	case len(line) == 0 && r.message == settings, r.message == envoyMessage && threadMark.Match(line):
		r.message = otherLine
		return otherLine
	case len(line) == 0 || line[0] == '#':
		return otherLine
	case line[0] == '{':
		return r.readJSON(line)
	case line[0] == '[' && startsWithDate(line[1:]):
		return r.line.readText(string(line), &r.record)
	case startsWithDate(line):
		r.message = r.line.readTabs(string(line), &r.record)
		return r.message
	case r.message == settings, r.message == envoyMessage:
		return otherLine
	case sample.Match(line):
		return readSample(string(line), r.use)
	case otherLog.Match(line):
		return otherLine
	}
	return unparsed
}

// anyBytes is for the headers in Envoy's logs. This decoder takes a third of the time of encoding/json.
var anyBytes = jsontext.AllowInvalidUTF8(true)

func (r *Reader) readJSON(line []byte) outcome {
	if bytes.Contains(line, []byte(`"verdict":`)) { // Within a text, the quotes would be escaped.
		return readSaved(line, &r.record)
	}
	switch l := &r.line; {
	case json.Unmarshal(line, l, anyBytes) != nil:
	case l.Log == "refusals":
		r.Skipped += min(max(l.Skipped, 0), maxCount)
		return l.request(RefusalLog, &r.record)
	case l.Start != "":
		return l.request(AccessLog, &r.record)
	case l.Level != "":
		return l.connection(&r.record)
	case l.Gap != nil && r.Author == ByUser:
		if len(r.Gaps) < maxSavedGaps {
			r.Gaps = append(r.Gaps, *l.Gap)
		}
		return otherLine
	}
	return unparsed
}

// At is when a flow is shown to have happened. A request is logged with its start, and a connection with its end.
func (f *Flow) At() time.Time {
	if f.Count == 1 && f.Method != "" {
		return f.First
	}
	return f.Last
}

// clip cuts a text, and lets go of the line that it is part of.
func clip(text string) string { return strings.Clone(text[:min(len(text), maxText)]) }
