package model

// Issuer is what OpenID discovery has found for an issuer of tokens.
type Issuer struct {
	// KeysURL is the jwks_uri of the last good document. It is empty if there has been none.
	KeysURL string
	// Fault is a clause that says why the last lookup failed, or is empty.
	Fault string
}
