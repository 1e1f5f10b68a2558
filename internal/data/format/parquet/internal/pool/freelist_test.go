package pool

import (
	"runtime"
	"testing"
	"testing/synctest"
	"time"
)

func TestABufferOutlastsCollectionsButNotIdleness(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var list freeList
		used, unused := new(byte), new(byte)
		list.Put(unused)
		for range 5 {
			list.Put(used)
			runtime.GC()
			time.Sleep(keptFor * 3 / 4) // the clock is a fake one
			if list.Get() != any(used) {
				t.Fatal("a buffer that is in use was dropped")
			}
		}
		time.Sleep(3 * keptFor)
		if list.Get() != nil || list.isSweepDue {
			t.Fatal("an idle list has kept a buffer or its timer")
		}
	})
}
