package redact

import (
	"regexp"
	"slices"
	"strings"
)

// plain makes one spelling of private_key, privateKey and PRIVATE-KEY.
func plain(name string) string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune("_-. ", r) {
			return -1
		}
		return r
	}, strings.ToLower(name))
}

func hasSuffix(name string, suffixes ...string) bool {
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

// isSecretField judges the plain name of a field of some API. It goes by the end of the name, since APIs have many
// fields such as secretName and token_bucket. WasmPlugin's imagePullSecret is the name of a Secret.
func isSecretField(name string) bool {
	return name != "imagepullsecret" && hasSuffix(name, "password", "passwd", "passphrase", "secret", "token", "tokens",
		"apikey", "apikeys", "accesskey", "privatekey", "secretkey", "signingkey", "licensekey", "authorization",
		"cookie", "credential", "credentials", "dockerconfigjson")
}

var secretName = regexp.MustCompile(`(?i)pass|pwd|secret|token|key|auth($|[^o]|oriz)|cookie|credential|signature|` +
	`session|jwt|bearer|hmac|dsn`)

// isSecretName judges a name that a user has chosen, of a header, a query parameter, a variable or a flag.
func isSecretName(name string) bool { return secretName.MatchString(name) }

var meshVariable = regexp.MustCompile(`^(ISTIO_|PILOT_|AMBIENT_|MIZZEN_|CA_|XDS_|RUST_|PROXY_CONFIG$|CLUSTER_ID$|` +
	`REVISION$|TRUST_DOMAIN$|LOG_|INPOD_|ENABLE_|GO(MAXPROCS|MEMLIMIT|GC)$)`)

// isMeshVariable reports whether an environment variable is a setting of the mesh's own programs.
func isMeshVariable(name string) bool { return meshVariable.MatchString(name) }

// isMeshAnnotation reports whether the mesh reads or writes an annotation. Others may hold anything, and kubectl's
// holds a copy of the whole object.
func isMeshAnnotation(name string) bool {
	domain, _, _ := strings.Cut(name, "/")
	return hasSuffix("."+domain, ".istio.io", ".prometheus.io", ".gateway.networking.k8s.io", ".meta.helm.sh")
}

// The sets below have plain names of fields.
var (
	// headerMaps have a header's or a query parameter's name as each key.
	headerMaps = set("set", "add", "headers", "withoutheaders", "queryparams", "includeadditionalheadersincheck",
		"contextextensions")
	// variableFields hold environment variables, as a map or as a list of names and values.
	variableFields = set("env", "keyvalues", "proxymetadata", "environmentvariables")
	// pairValues hold the value of a header or a variable, in an object that has its name or key too.
	pairValues = set("value", "values", "notvalues", "rawvalue", "stringmatch", "exactmatch", "prefixmatch",
		"suffixmatch", "containsmatch", "saferegexmatch")
	// publicSources are those of Envoy's DataSources whose inline content is no credential.
	publicSources = set("certificatechain", "trustedca", "trustbundle", "crl", "localjwks", "body", "textformatsource",
		"defaultsourcecode", "sourcecode")
	// pluginSettings have no names that could tell a credential from the rest.
	pluginSettings = set("pluginconfig", "configuration")
	// freeForm hold whatever users like: code, a response, or the command of a probe.
	freeForm = set("inlinecode", "defaultsourcecode", "sourcecode", "sourcecodes", "expression", "body", "exec",
		"literal")
	// yamlFields hold a YAML document as text.
	yamlFields = set("mesh", "meshnetworks", "proxyistioio/config")
	// privateJWK are the private and the symmetric parts of a JSON Web Key.
	privateJWK = set("k", "d", "p", "q", "dp", "dq", "qi", "oth")
)

func set(names ...string) map[string]bool {
	has := map[string]bool{}
	for _, name := range names {
		has[name] = true
	}
	return has
}
