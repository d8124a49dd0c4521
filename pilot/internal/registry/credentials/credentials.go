// Package credentials says whether the certificates in a Secret or a ConfigMap can be used.
//
// One that the source is still looking up counts as usable. A proxy is then told its name and not yet sent it, so the
// proxy goes on with what it has, and a replica that has just started takes no listener away.
package credentials

import (
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Fetch returns nil for one that is being looked up.
func Fetch(ctx *krt.Context, in *model.Inputs, id model.ID) *model.Credential {
	found, known := in.Credentials.Fetch(ctx, id)
	if !known && (!in.LooksUpCredentials || id.Key.Name == "") {
		return model.NotFound
	}
	return found
}

// KeyPairFault has a clause that says why an object's certificate and key cannot be used, or is empty.
func KeyPairFault(ctx *krt.Context, in *model.Inputs, id model.ID) string {
	return fault(id, Fetch(ctx, in, id), func(c *model.Credential) string { return c.KeyPair.Fault })
}

// RootsFault is [KeyPairFault] for the certificates of CAs.
func RootsFault(ctx *krt.Context, in *model.Inputs, id model.ID) string {
	return fault(id, Fetch(ctx, in, id), func(c *model.Credential) string { return c.Roots.Fault })
}

// PullSecretFault is [KeyPairFault] for the passwords of registries.
func PullSecretFault(ctx *krt.Context, in *model.Inputs, id model.ID) string {
	return fault(id, Fetch(ctx, in, id), func(c *model.Credential) string {
		if c.PullSecret.JSON() == "" {
			return "needs the key .dockerconfigjson"
		}
		return ""
	})
}

func fault(id model.ID, c *model.Credential, part func(*model.Credential) string) string {
	switch {
	case c == nil:
		return ""
	case c.Unavailable != "":
		return id.String() + " " + c.Unavailable
	case part(c) != "":
		return id.String() + " " + part(c)
	}
	return ""
}

// RootsBeside names the Secret that Istio's API reads CAs from, if it exists, in place of the one that is named.
func RootsBeside(secret model.ID) model.ID {
	secret.Key.Name += "-cacert"
	return secret
}

// PickRoots chooses between a Secret and the one that [RootsBeside] names.
func PickRoots(ctx *krt.Context, in *model.Inputs, secret model.ID) model.ID {
	if own := Fetch(ctx, in, RootsBeside(secret)); own != nil && own.Equal(model.NotFound) {
		return secret
	}
	return RootsBeside(secret)
}

// MayRead reports whether a service account may list the Secrets of its namespace. One with no name is that of a proxy
// which is taken at its word. While the answer is not known, a proxy is told the names of its keys and sent none.
func MayRead(ctx *krt.Context, in *model.Inputs, account model.Key) (allowed, known bool) {
	if !in.LooksUpCredentials || in.AssumesReaders || account.Name == "" {
		return true, true
	}
	return in.SecretReaders.Fetch(ctx, account)
}

// Forbidden is the clause for an account that may not.
func Forbidden(account model.Key) string {
	return "the service account " + account.String() + " may not list Secrets in its namespace"
}

// LetRead is the remedy for [Forbidden].
const LetRead = "Give that account a Role with the verbs get, list and watch on secrets, as the gateway chart does."
