package traffic

import (
	"context"
	"fmt"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/flow"
)

// maxCalls is how many records [Sources.Calls] keeps.
const maxCalls = 20_000

func byTime(a, b *flow.Record) int { return a.At().Compare(b.At()) }

// Calls returns the latest calls one by one, in order. What counters have comes first, as totals.
func (s *Sources) Calls(ctx context.Context) (flow.Traffic, error) {
	var counted flow.Table
	var records []*flow.Record
	dropped := 0
	trim := func() {
		slices.SortStableFunc(records, byTime)
		old := max(0, len(records)-maxCalls)
		records, dropped = slices.Delete(records, 0, old), dropped+old
	}
	r := s.newReading(func(record *flow.Record) {
		switch {
		case record.Witness.IsCounter():
			counted.Add(record)
		case !s.Filter.needs(record):
		case dropped > 0 && byTime(record, records[0]) < 0:
			dropped++
		default:
			if records = append(records, new(*record)); len(records) >= maxCalls*5/4 {
				trim()
			}
		}
	})
	if err := r.all(ctx); err != nil {
		return flow.Traffic{}, err
	}
	trim()

	traffic := counted.Traffic()
	traffic.Flows = slices.DeleteFunc(s.explained(traffic.Flows), func(f flow.Flow) bool { return f.IsHidden() })
	var joiner flow.Joiner
	for _, record := range records {
		s.Namer.Explain(&record.Flow)
		joiner.Add(record, record.At())
		traffic.Flows = append(traffic.Flows, s.wanted(joiner.Release(record.At()))...)
	}
	traffic.Flows = append(traffic.Flows, s.wanted(joiner.Flush())...)
	if traffic.Gaps = append(r.list(), traffic.Gaps...); dropped > 0 {
		traffic.Gaps = append(traffic.Gaps, flow.Gap{Text: fmt.Sprintf("Only the latest %d records are shown, and %d "+
			"are left out. Use a filter, a shorter --since, or --summary.", maxCalls, dropped)})
	}
	return traffic, nil
}

func (s *Sources) wanted(flows []flow.Flow) []flow.Flow {
	return slices.DeleteFunc(flows, func(f flow.Flow) bool { return !s.Filter.hasVerdict(f.Verdict) })
}
