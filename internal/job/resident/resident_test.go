package resident

import (
	"os"
	"regexp"
	"strconv"
	"testing"
)

func mappedKilobytes(t *testing.T) int {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		t.Fatal(err)
	}
	size, _ := strconv.Atoi(string(regexp.MustCompile(`RssFile:\s+(\d+)`).FindSubmatch(status)[1]))
	return size
}

func TestTheProgramRunsOnWithFewerPages(t *testing.T) {
	before := mappedKilobytes(t)
	ReleasePages()
	if after := mappedKilobytes(t); after >= before {
		t.Errorf("%d kB are mapped, and %d kB were", after, before)
	}
}
