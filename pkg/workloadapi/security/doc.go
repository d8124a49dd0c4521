// Package security is the wire schema of the policies that ztunnel enforces.
package security

// AuthorizationType is the xDS type URL of [Authorization].
const AuthorizationType = "type.googleapis.com/istio.security.Authorization"
