package batch

// A Meaning is what a table's column says of its values, beyond their dtype. The zero value says nothing.
type Meaning struct {
	Kind Kind
	// Digits counts all those of a decimal, and Scale those after its point.
	Digits, Scale int
	// IsUTC says that a time is not a local one.
	IsUTC bool
}

// A Kind is a type that no dtype stands for. Its text is for messages.
type Kind string

// These are all the kinds.
const (
	// Dates are days since 1970. Times are microseconds since midnight, and Timestamps since 1970.
	Dates      Kind = "dates"
	Times      Kind = "times of day"
	Timestamps Kind = "timestamps"
	// Decimals and Uint64s are exact only as text.
	Decimals Kind = "decimals"
	Uint64s  Kind = "unsigned 64-bit integers"
	// Bytes are strings that need not be text.
	Bytes Kind = "bytes"
)

// IsNumberAsText says that strings of this kind spell numbers.
func (k Kind) IsNumberAsText() bool { return k == Decimals || k == Uint64s }
