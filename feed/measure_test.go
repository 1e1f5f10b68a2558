package feed

import "testing"

func TestEveryStageIsMeasured(t *testing.T) {
	t.Parallel()
	for name, rowCounts := range map[string][]int{"plain": {5000}, "gzip": {0, 5000}} {
		service, request := startServices(t, 1)[0], writeParts(t, rowCounts...)
		request.Object = name
		if _, err := iterate(service, request); err != nil {
			t.Fatal(err)
		}
		done := service.stateOf(&request).measurements()
		if done.Rows != 5000 || min(done.StoredBytes, done.Reading, done.Scanning, done.Decoding, done.PeerWait) <= 0 ||
			(done.Decompressing > 0) != (name == "gzip") || done.ActiveFiles != done.Turns {
			t.Errorf("%s: %+v", name, done)
		}
	}
}
