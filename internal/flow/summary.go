package flow

import "time"

// Pair sums up the calls from one caller to one port of a destination. Its JSON form is printed, so fields may be added
// and never renamed.
type Pair struct {
	Caller      Party  `json:"caller"`
	Destination Party  `json:"destination"`
	Port        uint16 `json:"port,omitempty"`
	Transport   string `json:"transport,omitempty"`
	// Calls counts requests and connections, and Requests only the former.
	Calls    int64 `json:"calls"`
	Requests int64 `json:"requests"`
	Refused  int64 `json:"refused"`
	Failed   int64 `json:"failed"`
	// ServerErrors counts the requests that the server itself has answered with a status of 500 or more.
	ServerErrors int64 `json:"serverErrors"`
	// Rate is in calls a second. It is 0 if their times are not known.
	Rate    float64   `json:"rate,omitempty"`
	Latency *Latency  `json:"latency,omitempty"`
	Last    time.Time `json:"last,omitzero"`
}

// Latency is that of the calls that were allowed: of the requests, or if there are none of the connections.
type Latency struct {
	P50 int64 `json:"p50Ms"`
	P99 int64 `json:"p99Ms"`
}

// Summarize works out rates over a period. With none, that is from the first of all the calls to the last.
func Summarize(flows []Flow, period time.Duration) []Pair {
	type durations struct{ requests, connections Histogram }
	var all Flow
	var took []durations
	pairs, index := []Pair{}, map[Call]int{}
	for i := range flows {
		f := &flows[i]
		if f.IsHidden() {
			continue
		}
		key := Call{Caller: f.Caller, Destination: f.Destination, Port: f.Port, Transport: f.Transport}
		if _, has := index[key]; !has {
			index[key], took = len(pairs), append(took, durations{})
			pairs = append(pairs,
				Pair{Caller: f.Caller, Destination: f.Destination, Port: f.Port, Transport: f.Transport})
		}
		p, histogram := &pairs[index[key]], &took[index[key]].connections
		if p.Calls += f.Count; f.Method != "" || f.Status != 0 {
			p.Requests, histogram = p.Requests+f.Count, &took[index[key]].requests
		}
		switch f.Verdict {
		case Refused:
			p.Refused += f.Count
		case Failed:
			p.Failed += f.Count
		default:
			if histogram.Merge(f.Latency); f.Status >= 500 {
				p.ServerErrors += f.Count
			}
		}
		if !f.Last.IsZero() {
			p.Rate += float64(f.Count)
		}
		if all.cover(f); f.Last.After(p.Last) {
			p.Last = f.Last
		}
	}
	if period == 0 {
		period = max(all.Last.Sub(all.First), time.Second)
	}
	for i := range pairs {
		pairs[i].Rate /= period.Seconds()
		histogram := took[i].requests
		if histogram == nil {
			histogram = took[i].connections
		}
		if histogram != nil {
			pairs[i].Latency = &Latency{histogram.Quantile(0.5).Milliseconds(), histogram.Quantile(0.99).Milliseconds()}
		}
	}
	return pairs
}
