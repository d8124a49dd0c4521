package document

import "testing"

func TestMarshalKeepsAnyCharacter(t *testing.T) {
	const want = "a\x01\x7f\u0085\u009b\u202e\ufeff\uffff"
	var got map[string]string
	text, err := Marshal(map[string]string{"name": want})
	if err == nil {
		err = Unmarshal(text, &got)
	}
	if err != nil || got["name"] != want {
		t.Errorf("%v: %q", err, got)
	}
}
