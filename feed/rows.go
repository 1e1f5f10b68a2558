package feed

// A rowStream deals out the rows of a block stream, a window at a time.
type rowStream struct {
	// nextWindow may reuse the slice that it returned before. It returns no rows at the end.
	nextWindow func(spent []Row) ([]Row, error)
	close      func()
	// finishedSplits counts the first splits, all of whose rows have been taken. It may be nil.
	finishedSplits func() int
	window         []Row
	dealt          int
	ended          bool
}

// take appends rows until there are want of them, or the stream has ended.
func (s *rowStream) take(rows []Row, want int) ([]Row, error) {
	for len(rows) < want && !s.ended {
		if s.dealt == len(s.window) {
			var err error
			clear(s.window)
			s.window, err = s.nextWindow(s.window[:0])
			s.dealt, s.ended = 0, len(s.window) == 0
			if err != nil {
				return rows, err
			}
		}
		count := min(want-len(rows), len(s.window)-s.dealt)
		rows = append(rows, s.window[s.dealt:s.dealt+count]...)
		s.dealt += count
	}
	return rows, nil
}

func unshuffled(blocks *blockStream) *rowStream {
	return &rowStream{close: blocks.close, finishedSplits: blocks.finishedSplits,
		nextWindow: func(spent []Row) ([]Row, error) {
			next, err := blocks.next()
			if next == nil {
				return nil, err
			}
			return next.AppendRows(spent), nil
		}}
}
