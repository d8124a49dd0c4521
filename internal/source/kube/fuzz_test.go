package kube

import (
	"bufio"
	"bytes"
	"log/slog"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/mizzen-mesh/mizzen/internal/model"
)

func FuzzPodList(f *testing.F) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	f.Add(encodeList(f))
	f.Add(encodeList(f, corev1.Pod{}, corev1.Pod{Status: corev1.PodStatus{PodIP: "10.0.0.1"}}))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		if list, err := readPodList(bufio.NewReader(bytes.NewReader(encoded))); (list == nil) == (err == nil) {
			t.Fatalf("got %v and %v", list, err)
		}
	})
}

// FuzzPod gives the sparse decoder any bytes, and then whatever pod they hold as an API server would encode it.
func FuzzPod(f *testing.F) {
	for seed := range 3 {
		pod := rapid.Custom(drawPod).Example(seed)
		encoded, err := pod.Marshal()
		if err != nil {
			f.Fatal(err)
		}
		f.Add(encoded)
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var full, sparse corev1.Pod
		if _ = decodePod(encoded, &sparse); full.Unmarshal(encoded) != nil {
			return
		}
		encoded, err := full.Marshal()
		if err == nil {
			full = corev1.Pod{}
			err = full.Unmarshal(encoded)
		}
		if err != nil || decodePod(encoded, &sparse) != nil {
			t.Fatalf("a pod's own encoding does not decode: %v", err)
		}
		got, _ := model.NewPod(&sparse)
		if want, _ := model.NewPod(&full); !got.Equal(want) {
			t.Fatalf("\n got %+v\nwant %+v", got, want)
		}
	})
}
