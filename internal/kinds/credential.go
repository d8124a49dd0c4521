package kinds

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/model"
)

// credential is the [Value] of an object of a kind that has [Kind.HoldsCertificates].
type credential struct {
	id    model.ID
	model *model.Credential
}

func (c credential) Set(in *model.Inputs)    { in.Credentials.Set(c.id, c.model) }
func (c credential) Delete(in *model.Inputs) { in.Credentials.Delete(c.id) }
func (credential) Metadata() model.Meta      { return model.Meta{} }
func (credential) Created() int64            { return 0 }

func (c credential) Equal(other Value) bool {
	o, ok := other.(credential)
	return ok && c.model.Equal(o.model)
}

// ParseCredential converts a Secret or a ConfigMap from a file. Most are other programs', so a broken one is no error:
// it is unavailable to whatever refers to it. The Value is nil if SOPS has encrypted the object.
func (k *Kind) ParseCredential(key model.Key, object []byte) Value {
	var fields map[string]json.RawMessage
	if json.Unmarshal(object, &fields) != nil || fields["sops"] != nil {
		return nil
	}
	encoded, plain := "data", "stringData"
	if k == ConfigMap {
		encoded, plain = "binaryData", "data"
	}
	data := map[string][]byte{}
	err := readData(data, encoded, fields[encoded], base64.StdEncoding.DecodeString)
	if err == nil {
		err = readData(data, plain, fields[plain], func(text string) ([]byte, error) { return []byte(text), nil })
	}
	if err != nil {
		return credential{k.ID(key), &model.Credential{Unavailable: "is not valid: " + err.Error()}}
	}
	return credential{k.ID(key), model.NewCredential(data)}
}

// readData adds the entries of one field to data. It drops the decoders' errors, which can quote a value.
func readData(data map[string][]byte, field string, text []byte, decode func(string) ([]byte, error)) error {
	var entries map[string]string
	if text != nil && json.Unmarshal(text, &entries) != nil {
		return fmt.Errorf("%s must be a map whose values are text", field)
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		value, err := decode(entries[name])
		if err != nil {
			return fmt.Errorf("%s.%.60s must be in base64", field, name)
		}
		data[name] = value
	}
	return nil
}
