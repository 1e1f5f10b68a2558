package qualify

import "math"

// A basis says how far a figure can be trusted.
type basis struct {
	Basis string `json:"basis"`
	Bound string `json:"bound,omitempty"`
}

var (
	measured = basis{Basis: "measured"}
	atMost   = basis{"bounded", "upper"}
	atLeast  = basis{"bounded", "lower"}
	assumed  = basis{Basis: "assumed"}
)

// A figure is nil where the data for it is lacking.
type figure struct {
	Value float64 `json:"value"`
	basis
}

// of gives no figure for a division by zero.
func (b basis) of(value float64) *figure {
	if math.IsNaN(value) || math.IsInf(value, 0) {
		return nil
	}
	return &figure{value, b}
}

func (f *figure) or(fallback float64) float64 {
	if f == nil {
		return fallback
	}
	return f.Value
}

// reaches forgives the rounding of a figure that is exactly on the line.
func (f *figure) reaches(line float64) bool { return f.Value >= line-1e-9 }

// A verdict is one of the RAPIDS tools' labels, or says that the data is lacking.
type verdict string

const (
	stronglyRecommended verdict = "Strongly Recommended"
	recommended         verdict = "Recommended"
	insufficientData    verdict = "Insufficient Data"
	notRecommended      verdict = "Not Recommended"
	notApplicable       verdict = "Not Applicable"
)

var bestFirst = []verdict{stronglyRecommended, recommended, insufficientData, notRecommended, notApplicable}

// The lines that the RAPIDS tools draw.
const (
	recommendedSpeedup, strongSpeedup = 1.3, 2.5
	recommendedSavings                = 1
	// DefaultStrongSavings is in percent.
	DefaultStrongSavings = 40
)

// judge lets a ceiling rule a job out, but never in.
func judge(estimate, ceiling *figure, line, strongLine float64) verdict {
	switch {
	case estimate == nil && (ceiling == nil || ceiling.reaches(line)):
		return insufficientData
	case estimate == nil || !estimate.reaches(line):
		return notRecommended
	case estimate.reaches(strongLine):
		return stronglyRecommended
	}
	return recommended
}

func (v verdict) isFavourable() bool { return v == recommended || v == stronglyRecommended }
