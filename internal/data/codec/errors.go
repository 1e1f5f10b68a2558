package codec

import (
	"errors"
	"fmt"
	"io"
)

// CorruptError is a fault in a compressed stream, as opposed to a failure to read the file.
type CorruptError struct{ cause error }

// Truncated says whether the stream simply ends too soon. A damaged length that points past the
// end of the file cannot be told from that.
func (e CorruptError) Truncated() bool { return errors.Is(e.cause, io.ErrUnexpectedEOF) }

func (e CorruptError) Error() string {
	if e.Truncated() {
		return "the compressed data is cut short"
	}
	if _, refused := errors.AsType[unsupportedError](e.cause); refused {
		return e.cause.Error()
	}
	return fmt.Sprintf("the compressed data is damaged (%v)", e.cause)
}

// An unsupportedError is the whole message about a stream that may be undamaged, but cannot be read here.
type unsupportedError string

func (r unsupportedError) Error() string { return string(r) }

var errTrailingBytes = errors.New("other bytes follow its end")
