package flow

import (
	"math"
	"slices"
	"time"
)

// Histogram counts durations, in order. Each is rounded to two significant digits of milliseconds, so there are 90
// buckets at most for each power of ten.
type Histogram []Bucket

// Bucket is the calls that took about as long as each other.
type Bucket struct {
	Milliseconds int64 `json:"ms"`
	Count        int64 `json:"count"`
}

// Took returns the histogram of one call.
func Took(d time.Duration) Histogram { return Histogram{{d.Milliseconds(), 1}} }

// Merge adds the counts of another histogram.
func (h *Histogram) Merge(other Histogram) {
	for _, b := range other {
		unit := int64(1)
		for b.Milliseconds/unit >= 100 {
			unit *= 10
		}
		b.Milliseconds -= b.Milliseconds % unit
		at, found := slices.BinarySearchFunc(*h, b.Milliseconds, func(b Bucket, ms int64) int {
			return int(b.Milliseconds - ms)
		})
		if found {
			(*h)[at].Count += b.Count
		} else {
			*h = slices.Insert(*h, at, b)
		}
	}
}

// Quantile returns the duration that a share of the calls, from 0 to 1, did not exceed. It is 0 if there are none.
func (h Histogram) Quantile(share float64) time.Duration {
	var total int64
	for _, b := range h {
		total += b.Count
	}
	left := int64(math.Ceil(share * float64(total)))
	for _, b := range h {
		if left -= b.Count; left <= 0 {
			return time.Duration(b.Milliseconds) * time.Millisecond
		}
	}
	return 0
}
