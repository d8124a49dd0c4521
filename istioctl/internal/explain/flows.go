package explain

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mizzen-mesh/mizzen/internal/flow"
	"github.com/mizzen-mesh/mizzen/internal/printable"
)

// This file writes real traffic as text.

const clock = "2006-01-02T15:04:05.000Z"

// word quotes a caller's text unless it is one word, so that it cannot pass for the fields after it.
func word(text string) string {
	if strings.ContainsAny(text, ` "`) || printable.Line(text) != text {
		return strconv.Quote(text)
	}
	return text
}

// requestLine writes what is known of one, which may be nothing. Only at a gateway does the host say where it goes.
func requestLine(c flow.Call) string {
	target := c.Path
	if c.Prefix {
		target += "*"
	}
	if c.Destination.Role == flow.Gateway {
		target = withHost(c.Host, target)
	}
	return joined(" ", word(c.Method), word(target))
}

// joined leaves out the empty parts.
func joined(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

func route(c flow.Call) string {
	text := c.Caller.Name + " -> " + c.Target()
	if c.Via != "" {
		text += " via " + c.Via
	}
	return text
}

// Calls has a line for each flow.
func Calls(flows []flow.Flow) string {
	var out lines
	for _, f := range flows {
		at, status, extent := "-", "", ""
		if !f.At().IsZero() {
			at = f.At().UTC().Format(clock)
		}
		if f.Status != 0 {
			status = strconv.Itoa(int(f.Status))
		}
		switch {
		case f.Count != 1 || f.Last.IsZero():
			extent = Count(int(f.Count), "call")
		case f.Open > 0:
			extent = "open"
		case f.Latency != nil:
			extent = milliseconds(f.Latency.Quantile(1))
		}
		out.add("%-*s  %-7s  %s", len(clock), at, f.Verdict, joined("  ", route(f.Call), f.Transport,
			joined(" ", requestLine(f.Call), status), extent, f.Reason))
	}
	return out.String()
}

func milliseconds(d time.Duration) string {
	if d == 0 {
		return "<1ms"
	}
	return d.String()
}

// Pairs has a heading and a row for each pair.
func Pairs(pairs []flow.Pair) [][]string {
	rows := [][]string{{
		"CALLER", "DESTINATION", "SECURITY", "UNIT", "CALLS", "RATE", "REFUSED", "FAILED", "5XX", "P50", "P99", "LAST",
	}}
	for _, p := range pairs {
		rate, p50, p99, last := "-", "-", "-", "-"
		if p.Rate > 0 {
			rate = fmt.Sprintf("%.*f/s", max(0, 1-exponent(p.Rate)), p.Rate)
		}
		if p.Latency != nil {
			p50 = milliseconds(time.Duration(p.Latency.P50) * time.Millisecond)
			p99 = milliseconds(time.Duration(p.Latency.P99) * time.Millisecond)
		}
		if !p.Last.IsZero() {
			last = p.Last.UTC().Format(time.RFC3339)
		}
		unit := "mixed"
		switch p.Requests {
		case 0:
			unit = "connections"
		case p.Calls:
			unit = "requests"
		}
		rows = append(rows, []string{
			p.Caller.Name, flow.Call{Destination: p.Destination, Port: p.Port}.Target(), cmp.Or(p.Transport, "-"), unit,
			fmt.Sprint(p.Calls), rate, fmt.Sprint(p.Refused), fmt.Sprint(p.Failed),
			fmt.Sprint(p.ServerErrors), p50, p99,
			last,
		})
	}
	return rows
}

func exponent(x float64) int { return int(math.Floor(math.Log10(x))) }

// Impact lists the real flows that a change would refuse, and some of those that could not be tried.
func Impact(impact *flow.Impact) string {
	var out lines
	var sure, unsure []flow.Break
	for _, b := range impact.Broken {
		if b.When == "" {
			sure = append(sure, b)
		} else {
			unsure = append(unsure, b)
		}
	}
	headline := fmt.Sprintf("Of %s that got through, this change would refuse %d",
		Count(impact.Judged, "observed flow"), len(sure))
	if unsure != nil {
		headline += fmt.Sprintf(", and may refuse %d more", len(unsure))
	}
	out.add("%s.", headline)
	list := func(heading string, breaks []flow.Break) {
		if len(breaks) > 0 {
			out.add("")
			out.add("%s", heading)
		}
		for _, b := range breaks {
			out.add("  %s", joined("  ", route(b.Call), b.Transport, requestLine(b.Call)))
			out.add("      %s", b.Tally())
			if b.When != "" {
				out.add("      if %s", b.When)
			}
			out.add("      %s", b.Reason)
		}
	}
	list("Would be refused", sure)
	list("May be refused", unsure)
	var untried []flow.Break
	for _, f := range impact.Unjudged[:min(len(impact.Unjudged), maxListed)] {
		untried = append(untried, flow.Break{Flow: f})
	}
	list("Could not be tried", untried)
	if more := len(impact.Unjudged) - maxListed; more > 0 {
		out.add("  and %d more, which -o json lists", more)
	}
	return out.String()
}

// withHost keeps a host apart from a target that is no path, such as the star of OPTIONS.
func withHost(host, target string) string {
	if host == "" || target == "" || target[0] == '/' {
		return host + target
	}
	return host + " " + target
}
