package unit

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/list"
)

func TestAListingIsUnpackedWholeOrRefused(t *testing.T) {
	files := &list.Files{}
	for i := range 3 {
		files.Add(storage.Info{
			Path: fmt.Sprint("part-", i, ".csv"), Size: int64(i), ModTime: time.Unix(int64(i-1), 7),
			Fingerprint: storage.Fingerprint{ID: ^uint64(i), StatusTime: uint32(i), Host: uint32(i % 2)},
		})
	}
	listing := NewListing(files, files)
	var packed bytes.Buffer
	if err := listing.Pack(&packed); err != nil {
		t.Fatal(err)
	}
	for length := range packed.Len() {
		if _, err := Unpack(bytes.NewReader(packed.Bytes()[:length])); !errors.Is(err, errDamaged) {
			t.Errorf("%d bytes: %v", length, err)
		}
	}
	if _, err := Unpack(strings.NewReader("\x03")); !strings.Contains(fmt.Sprint(err), "version 3") {
		t.Errorf("got %v", err)
	}
	unpacked, err := Unpack(&packed)
	if err != nil {
		t.Fatal(err)
	}
	for i := range listing.Len() {
		if got, want := unpacked.At(i), listing.At(i); !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}
