package detect

// The tests that use package csvtest, which imports this one, are in package detect_test.

const SampleRows = sampleRows

var ErrAmbiguousHeader = errAmbiguousHeader
