package bugreport

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// maxLog is how many of a log's last bytes are kept. By default kubelet keeps 10 MiB.
const maxLog = 16 << 20

func (c collector) logPart(name string, pod *corev1.Pod, container string, previous bool) Part {
	options := &corev1.PodLogOptions{Container: container, Previous: previous, Timestamps: true}
	if !c.Start.IsZero() {
		options.SinceTime = &metav1.Time{Time: c.Start}
	}
	if c.Tail > 0 {
		options.TailLines = &c.Tail
	}
	return Part{name, func(ctx context.Context) ([]byte, error) {
		stream, err := c.Client.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, options).Stream(ctx)
		if err != nil {
			return nil, err
		}
		defer stream.Close()
		text, err := lastLines(stream, c.End, maxLog)
		kept := withoutTraces(text)
		if len(kept) < len(text) {
			err = errors.Join(err, errors.New("messages at the level trace are left out, since they can hold anything"))
		}
		return kept, err
	}}
}

var (
	// textMessage matches the first stamped line of one. Its group is set at the level trace.
	textMessage = regexp.MustCompile(`^\S+ [\d-]{10}T\S+\t(trace\t)?`)
	// wholeLine matches a message in JSON or a line of an access log, which can come in the middle of another message.
	wholeLine = regexp.MustCompile(`^\S+ (\{"|\[\d{4}-)`)
)

// withoutTraces drops whole messages, which can be dumps of requests over many lines.
func withoutTraces(log []byte) (kept []byte) {
	if !bytes.Contains(log, []byte("trace")) {
		return log
	}
	inTrace := bytes.Contains(log, []byte("\ttrace\t")) // The log can start in the middle of one.
	for line := range bytes.Lines(log) {
		if parts := textMessage.FindSubmatch(line); parts != nil {
			inTrace = parts[1] != nil
		}
		isTrace := inTrace
		if wholeLine.Match(line) {
			isTrace = bytes.Contains(line, []byte(`"level":"trace"`))
		}
		if !isTrace {
			kept = append(kept, line...)
		}
	}
	return kept
}

// lastLines returns the last whole lines, of at most limit bytes, that are stamped no later than end. Half a line
// could have a credential without the name that gives it away.
func lastLines(log io.Reader, end time.Time, limit int) ([]byte, error) {
	var kept bytes.Buffer
	var cut, failure error
	for done := false; !done; {
		_, err := io.CopyN(&kept, log, int64(limit/4))
		if done = err != nil; done && !errors.Is(err, io.EOF) {
			failure = err
			kept.Truncate(bytes.LastIndexByte(kept.Bytes(), '\n') + 1)
		}
		if at := firstAfter(kept.Bytes(), end); at >= 0 {
			kept.Truncate(at)
			done = true
		}
		if kept.Len() > limit {
			kept.Next(kept.Len() - limit)
			cut = fmt.Errorf("only its last %d MiB are kept", limit>>20)
		}
	}
	if cut != nil {
		_, _ = kept.ReadBytes('\n') // With no end of line, nothing is left.
	}
	return kept.Bytes(), errors.Join(cut, failure)
}

// firstAfter returns where the first line that kubelet has stamped later than end starts, or -1.
func firstAfter(text []byte, end time.Time) int {
	if end.IsZero() {
		return -1
	}
	at := 0
	for line := range bytes.Lines(text) {
		stamp, _, _ := bytes.Cut(line, []byte(" "))
		if written, err := time.Parse(time.RFC3339Nano, string(stamp)); err == nil && written.After(end) {
			return at
		}
		at += len(line)
	}
	return -1
}
