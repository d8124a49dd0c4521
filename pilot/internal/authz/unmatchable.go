package authz

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/identity"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// This file finds the parts of a policy that no call can match, whichever proxy enforces it.

// tunnelPort is where HBONE arrives. Policies see the port that is asked for inside the tunnel.
const tunnelPort = 15008

// Unmatchable reports the values that match nothing, and the rules whose conditions rule each other out.
func (p *Policy) Unmatchable() []diag.Diagnostic { return p.unmatchable(false) }

// UnmatchableAtGateway is [Policy.Unmatchable] at an ingress gateway, whose clients can have any SPIFFE ID.
func (p *Policy) UnmatchableAtGateway() []diag.Diagnostic { return p.unmatchable(true) }

// DiagnoseDryRun reports a dry-run annotation that has no meaning.
func (p *Policy) DiagnoseDryRun() []diag.Diagnostic {
	if p.BadDryRun == "" {
		return nil
	}
	return []diag.Diagnostic{diag.Differs("metadata.annotations",
		"Annotation %s: %q is not true or false, so this policy is enforced.", config.AnnotationDryRun, p.BadDryRun)}
}

func (p *Policy) unmatchable(gateway bool) (list []diag.Diagnostic) {
	if p.Action == Deny && len(p.Rules) == 0 && p.Unreadable == "" {
		list = append(list, diag.New(diag.NeverMatches, diag.Warning, "A DENY policy with no rules denies nothing.").
			At("spec.rules").WithRemedy("To deny everything, give it one empty rule: rules: [{}]."))
	}
	for clause, condition := range p.Conditions {
		for field, value := range clause.Values(condition) {
			if d, found := p.unmatchableValue(condition.Attribute, value, gateway); found {
				outcome := "never matches"
				if d.Code == diag.NotAsWritten {
					outcome = "is matched literally"
				}
				d.Message = fmt.Sprintf("%s: %.100q %s, because %s.", field, value.Text, outcome, d.Message)
				list = append(list, d.At(field))
			}
		}
	}
	search := contradictions{budget: maxComparisons}
	for _, rule := range p.Rules {
		list = append(list, search.in(rule)...)
	}
	return diag.Abridge(list)
}

// strayCharacter comes of a list typed as one value, or of quotes that a word processor has curled.
var strayCharacter = regexp.MustCompile(`[,"'[:^graph:]]`)

// pathOperators are those of a path template.
var pathOperators = strings.NewReplacer("{*}", "x", "{**}", "x")

// unmatchableValue returns a diagnostic whose message is only the cause.
func (p *Policy) unmatchableValue(attribute Attribute, value Value, gateway bool) (diag.Diagnostic, bool) {
	never := func(remedy, format string, args ...any) (diag.Diagnostic, bool) {
		d := diag.New(diag.NeverMatches, diag.Warning, format, args...).WithRemedy(remedy)
		if attribute == Principal {
			d.Code, d.Severity = diag.BadPrincipal, diag.Error
		}
		return d, true
	}
	pattern := value.Pattern()
	text, anchored := pattern.Text, pattern.Kind == Exact || pattern.Kind == Prefix
	if attribute == Path {
		text = pathOperators.Replace(text)
	}
	isName := slices.Contains([]Attribute{Principal, Namespace, ServiceAccount, TrustDomain, ServerName, Host, Method},
		attribute)
	stray := strayCharacter.FindString(text)
	switch {
	case value.Err != nil || pattern.Kind == Present: // Each enforcer says what it makes of a value with no meaning.
	case isName && stray != "":
		return never("Write each value as its own list item, with no extra quotes or spaces.", "it contains %q", stray)
	case attribute == Path && strings.Contains(text, "*"):
		return never("Write {*} for one path segment, or {**} for several.", "* is a wildcard only at one end")
	case (isName || attribute == RequestPrincipal) && strings.Contains(text, "*"):
		return never("Put one wildcard at the start or the end, or list the values.", "* is a wildcard only at one end")
	case attribute == Path && anchored && !strings.HasPrefix(text, "/"):
		return never("Start it with a slash.", "every path starts with a slash")
	case attribute == Path && strings.ContainsAny(text, "?# "):
		return never("Give only the path, and write a space as %20.", "a path has no query string, fragment or space")
	case attribute == Path && p.normalizesPaths && dotSegment.MatchString(value.Text):
		return never("Write the path without them.", "a proxy removes the segments . and .. before it tests a path")
	case attribute == Path && placeholder.MatchString(text), attribute == Path && regexEnd.MatchString(value.Text):
		d, _ := never("Write {*} for one path segment, or end the path with /* for everything below it.",
			"it is not a regular expression or a pattern with names")
		d.Code = diag.NotAsWritten
		return d, true
	case attribute == Method && pattern.Kind == Exact && !slices.Contains(methods, strings.ToUpper(text)):
		return never("Correct its spelling.", "it is not a registered HTTP method")
	case attribute == TrustDomain && pattern.Kind == Exact && value.InMesh == nil && !gateway:
		return p.foreignDomain(), true
	case (attribute == Host || attribute == ServerName) && strings.Contains(text, "/"):
		return never("Give only the host name.", "a host has no scheme or path")
	case attribute == Namespace && pattern.Kind == Exact && len(validation.IsDNS1123Label(text)) > 0:
		return never("Give only the namespace's name, in lower case.", "no namespace can have that name")
	case attribute == RequestPrincipal && pattern.Kind == Exact && !strings.Contains(text, "/"):
		return never("Write ISSUER/SUBJECT, or ISSUER/* for any subject.", "it does not have the form ISSUER/SUBJECT")
	case attribute == DestinationPort && value.Port == tunnelPort && !gateway:
		return never("Use the application's port.", "policies see the port inside the tunnel")
	case attribute != Principal || !anchored:
	case strings.HasPrefix(text, identity.Scheme):
		return never(fmt.Sprintf("Write %.100q.", strings.TrimPrefix(value.Text, identity.Scheme)),
			"a principal is written without %s", identity.Scheme)
	case gateway:
	case pattern.Kind == Exact && !principalForm.MatchString(text):
		return never("Write it as "+p.trustDomains[0]+"/ns/NAMESPACE/sa/ACCOUNT.", "it is not a whole principal")
	case value.InMesh == nil && strings.Contains(text, "/"):
		return p.foreignDomain(), true
	}
	return diag.Diagnostic{}, false
}

var principalForm = regexp.MustCompile(`^[^/]+/ns/([^/]+)/sa/([^/]+)$`)

// foreignDomain is only a warning, since the same file may also be applied to the mesh of that domain.
func (p *Policy) foreignDomain() diag.Diagnostic {
	return diag.New(diag.BadPrincipal, diag.Warning, "the mesh's trust domain is %s", p.trustDomains[0]).
		WithRemedy("Correct the trust domain, or add it to the mesh setting trustDomainAliases.")
}

var (
	dotSegment = regexp.MustCompile(`/\.\.?(/|$)`)
	// placeholder is a segment such as :id or {id}. RegexEnd leaves out /.*, which is often meant for hidden files.
	placeholder = regexp.MustCompile(`/(:\w+|\{\w+\})(/|$)`)
	regexEnd    = regexp.MustCompile(`./\.[*+]$`)
)

// methods are those in IANA's registry, and PURGE.
var methods = strings.Fields(`ACL BASELINE-CONTROL BIND CHECKIN CHECKOUT CONNECT COPY DELETE GET HEAD LABEL LINK LOCK
	MERGE MKACTIVITY MKCALENDAR MKCOL MKREDIRECTREF MKWORKSPACE MOVE OPTIONS ORDERPATCH PATCH POST PRI PROPFIND
	PROPPATCH PURGE PUT QUERY REBIND REPORT SEARCH TRACE UNBIND UNCHECKOUT UNLINK UNLOCK UPDATE UPDATEREDIRECTREF
	VERSION-CONTROL`)
