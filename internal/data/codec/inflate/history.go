package inflate

const (
	maxDistance = 32 << 10
	// historyBytes are twice what is needed, so that small reads seldom move them.
	historyBytes = 2 * maxDistance
)

// A history is the end of what earlier reads returned: at least maxDistance bytes, or all of it.
type history struct {
	size  int
	bytes [historyBytes + overshootBytes]byte
}

func (h *history) add(output []byte) {
	output = output[max(0, len(output)-maxDistance):]
	if h.size+len(output) > historyBytes {
		h.size = copy(h.bytes[:], h.bytes[h.size-(maxDistance-len(output)):h.size])
	}
	h.size += copy(h.bytes[h.size:], output)
}
