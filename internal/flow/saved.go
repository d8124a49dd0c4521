package flow

import (
	"bufio"
	"encoding/json"
	"io"
	"slices"
)

// Save writes a line of JSON for each gap and each flow, which a [Reader] reads back.
func (t Traffic) Save(out io.Writer) error {
	buffered := bufio.NewWriter(out)
	lines := json.NewEncoder(buffered)
	for _, gap := range t.Gaps {
		if err := lines.Encode(map[string]Gap{"gap": gap}); err != nil {
			return err
		}
	}
	for i := range t.Flows {
		if err := lines.Encode(&t.Flows[i]); err != nil {
			return err
		}
	}
	return buffered.Flush()
}

// maxSavedRules is more than an answer cites.
const maxSavedRules = 50

func readSaved(line []byte, r *Record) outcome {
	f := &r.Flow
	isCount := func(n int64) bool { return 0 <= n && n <= maxCount }
	if json.Unmarshal(line, f) != nil || f.Caller.Name == "" || f.Destination.Name == "" || f.Count == 0 ||
		!isCount(f.Count) || !isCount(f.Open) || !slices.Contains([]Verdict{Allowed, Refused, Failed}, f.Verdict) ||
		slices.ContainsFunc(f.Latency, func(b Bucket) bool { return !isCount(b.Milliseconds) || !isCount(b.Count) }) {
		return unparsed
	}
	f.Method, f.Host, f.Path = clip(f.Method), clip(f.Host), clip(f.Path)
	f.Rules = f.Rules[:min(len(f.Rules), maxSavedRules)]
	return call
}
