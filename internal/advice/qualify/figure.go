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

// of makes a figure with this basis. It returns nil for the result of a division by zero.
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

// reaches allows for the rounding of a figure that is exactly on the threshold.
func (f *figure) reaches(threshold float64) bool { return f.Value >= threshold-1e-9 }

// A recommendation is one of the RAPIDS tools' labels, or says that the data is lacking.
type recommendation string

const (
	stronglyRecommended recommendation = "Strongly Recommended"
	recommended         recommendation = "Recommended"
	insufficientData    recommendation = "Insufficient Data"
	notRecommended      recommendation = "Not Recommended"
	notApplicable       recommendation = "Not Applicable"
)

var bestFirst = []recommendation{stronglyRecommended, recommended, insufficientData, notRecommended, notApplicable}

// The thresholds of the RAPIDS tools.
const (
	recommendedSpeedup, strongSpeedup = 1.3, 2.5
	recommendedSavings                = 1
	// DefaultStrongSavings is in percent.
	DefaultStrongSavings = 40
)

// recommend goes by the estimate. Without one, a low ceiling can rule a job out, but a high one recommends nothing.
func recommend(estimate, ceiling *figure, threshold, strongThreshold float64) recommendation {
	switch {
	case estimate == nil && (ceiling == nil || ceiling.reaches(threshold)):
		return insufficientData
	case estimate == nil || !estimate.reaches(threshold):
		return notRecommended
	case estimate.reaches(strongThreshold):
		return stronglyRecommended
	}
	return recommended
}

func (v recommendation) isFavourable() bool { return v == recommended || v == stronglyRecommended }
