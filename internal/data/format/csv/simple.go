package csv

// Simple says whether a reader that knows only one delimiter and RFC 4180's quotes would find the
// same cells, once it has skipped so many lines.
func (f Form) Simple() (delimiter byte, skippedLines int, isSimple bool) {
	isSimple = f.all == "" && f.escape == none && f.comment == "" && f.decimal != ',' &&
		(f.quote == '"' || f.quote == none)
	return f.delimiter, int(f.line) - 1, isSimple
}
