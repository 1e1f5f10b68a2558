package container

import "testing"

func TestVcoresGiveTheFeedThreadsUnlessAQuotaDoes(t *testing.T) {
	for _, test := range []struct{ allowed, machine, vcores, want int }{
		{16, 16, 1, 2}, {16, 16, 6, 6}, {16, 16, 32, 16}, {4, 16, 1, 4},
	} {
		if got := feedThreads(test.allowed, test.machine, test.vcores); got != test.want {
			t.Errorf("%+v gave %d", test, got)
		}
	}
}
