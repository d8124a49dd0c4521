package reach

import (
	"strings"

	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// fact is something that is not known, as a clause: "the path" "starts with" "/admin".
type fact struct {
	topic
	verb  verb
	value string
	// texts has the values of the topic for which the fact holds, if the topic has one value and they are easy to say.
	texts *texts
	// suffix means that the topic has one value, and the fact is that this ends with value.
	suffix bool
}

// topic is the subject of a fact.
type topic struct {
	name string
	// flag is the flag of can-reach that settles the topic. hint is a sentence, for when a flag is not enough.
	flag, hint string
	// single marks a topic that has one value at most. A token's claim, in contrast, may be a list.
	single bool
}

// verb has the words for a fact that holds, and for one that fails.
type verb struct{ holds, fails string }

var (
	is         = verb{"is", "is not"}
	isIn       = verb{"is in", "is not in"}
	isSent     = verb{"is sent", "is not sent"}
	isUnder    = verb{"is at or under", "is not at or under"}
	startsWith = verb{"starts with", "does not start with"}
	runsOn     = verb{"runs on", "does not run on"}
	admits     = verb{"admits", "refuses"}

	matchVerbs = map[ir.MatchKind]verb{
		ir.MatchExact: is, ir.MatchPrefix: startsWith, ir.MatchPathPrefix: isUnder,
		ir.MatchPresent:  isSent,
		ir.MatchSuffix:   {"ends with", "does not end with"},
		ir.MatchRegex:    {"matches", "does not match"},
		ir.MatchNotEmpty: {"is not empty", "is empty"},
	}
)

const unplacedHint = "Manifests do not say which address or node a pod gets. Ask the cluster instead, without -f."

var (
	thePath         = topic{name: "the path", flag: "--path", single: true}
	theHost         = topic{name: "the host", flag: "--header 'host: NAME'", single: true}
	theServer       = topic{name: "the TLS server name", flag: "--server-name", single: true}
	replacedAddress = topic{
		name: "the address that replaces the caller's",
		hint: "A node or a load balancer on the way replaces the caller's address with its own, " +
			"and ipBlocks are checked against that address.",
	}
	// replacedClient is the same fact, where remoteIpBlocks tests it at or behind a gateway.
	replacedClient = topic{
		name: replacedAddress.name,
		hint: "A node or a proxy on the way replaces the caller's address with its own, and remoteIpBlocks are " +
			"checked against that address. To keep the caller's, set externalTrafficPolicy: Local on the gateway's " +
			"Service. If a proxy is in front of the gateway, set gatewayTopology instead.",
	}
	callersAddress = topic{name: "the caller's address", hint: unplacedHint}
	anyAddress     = topic{
		name: callersAddress.name, hint: "To ask about one caller, give its IP address as the source.",
	}
	calledAddress = topic{name: "the destination's address", hint: unplacedHint}
)

func headerTopic(name string) topic {
	switch name {
	case ":method":
		return topic{name: "the method", flag: "--method", single: true}
	case ":authority":
		return theHost
	case ":path":
		return topic{name: "the path with its query", flag: thePath.flag, single: true}
	}
	return topic{
		name: "header " + name, flag: "--header '" + name + ": VALUE'", single: true,
		hint: "To say that a header is not sent, give it no value: --header 'NAME:'.",
	}
}

func parameterTopic(name string) topic {
	return topic{name: "query parameter " + name, flag: thePath.flag, single: true}
}

func speaksHTTP() *cond {
	return maybe(topic{
		name: "the caller",
		hint: "The port declares no protocol. If the caller speaks HTTP, say so with --method or --path.",
	}, verb{"speaks", "does not speak"}, "HTTP")
}

// foreign is a proxy whose configuration is not known.
func foreign(name string) topic {
	return topic{name: name, hint: "This control plane does not configure " + name + ". Look at its own configuration."}
}

// matching is the fact that the topic passes a match.
func (t topic) matching(m ir.StringMatch) *cond {
	f := &fact{topic: t, verb: matchVerbs[m.Kind], value: m.Value}
	switch {
	case !t.single || m.IgnoreCase:
	case m.Kind == ir.MatchExact:
		f.texts = &texts{exact: &f.value}
	case m.Kind == ir.MatchPrefix:
		f.texts = &texts{prefix: &f.value}
	case m.Kind == ir.MatchSuffix:
		f.suffix = true
	case m.Kind == ir.MatchPathPrefix:
		f.texts = &texts{exact: &f.value, prefix: new(m.Value + "/")}
	}
	return f.cond()
}

// texts is a set: one exact text, all the texts with one prefix, or both.
type texts struct{ exact, prefix *string }

// under reports whether the set has every text that starts with start.
func (t *texts) under(start *string) bool {
	return start != nil && t.prefix != nil && strings.HasPrefix(*start, *t.prefix)
}

func (t *texts) has(text *string) bool {
	return text != nil && (t.exact != nil && *t.exact == *text || t.under(text))
}

// settles says what follows for another fact of the same topic if f holds. It returns nil if nothing does.
func (f *fact) settles(other *fact) *cond {
	switch a, b := f.texts, other.texts; {
	case a == nil || f.verb == other.verb && f.value == other.value:
	case other.verb == isSent:
		return yes
	case a.prefix == nil && other.suffix:
		return known(strings.HasSuffix(*a.exact, other.value))
	case b == nil:
	case (a.exact == nil || b.has(a.exact)) && (a.prefix == nil || b.under(a.prefix)):
		return yes
	case !a.has(b.exact) && !b.has(a.exact) && !a.under(b.prefix) && !b.under(a.prefix):
		return no
	}
	return nil
}
