package kernel

func (v variant) accepts(g *Grammar, row []byte, marks Marks) (isAccepted, isASCII bool) {
	if v == portable {
		return false, false
	}
	return acceptsAVX2(g, row, marks)
}

type grammarConstants struct{ minus, plus, point, e, lowerCase, one, lowBit [8]uint32 }

var grammarLanes = grammarConstants{
	minus: everyLane(0x2d2d2d2d), plus: everyLane(0x2b2b2b2b), point: everyLane(0x2e2e2e2e), e: everyLane(0x65656565),
	lowerCase: everyLane(0x20202020), one: everyLane(0x31313131), lowBit: everyLane(0x01010101),
}

//go:noescape
func acceptsAVX2(rules *Grammar, row []byte, marks Marks) (isAccepted, isASCII bool)
