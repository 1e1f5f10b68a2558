package batch

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/treadle-ml/treadle/internal/data/kernel"
)

// Validate refuses features that no batch could hold.
func Validate(features []Feature) error {
	if len(features) == 0 {
		return errors.New("there must be at least one feature")
	}
	for i := range features {
		if err := features[i].validate(); err != nil {
			return fmt.Errorf("feature %q: %w", features[i].Name, err)
		}
	}
	return nil
}

// Check makes sure that a batch from another process holds these features, and that nothing in it
// points outside it. Tensors may lie anywhere, unaligned, and a string of any size may have the long
// form. A weight after the features is allowed and ignored.
func Check(features []Feature, finished []byte) (rows int, err error) {
	if err := Validate(features); err != nil {
		return 0, err
	}
	if len(finished) < headerSize {
		return 0, fmt.Errorf("a batch of %d bytes is shorter than its header", len(finished))
	}
	size, tensors := intAt(finished, 0), intAt(finished, 16)
	wanted := 0
	for i := range features {
		wanted += features[i].tensors()
	}
	switch {
	case size < 0 || size > len(finished):
		return 0, fmt.Errorf("the batch says that it has %d bytes, but it has %d", size, len(finished))
	case tensors != wanted && tensors != wanted+1:
		return 0, fmt.Errorf("the batch has %d tensors, but its features need %d", tensors, wanted)
	case size < headerSize+tensors*descriptorSize:
		return 0, fmt.Errorf("a batch of %d bytes has no room to describe %d tensors", size, tensors)
	}
	rows = Rows(finished)
	tensor := 0
	for i := range features {
		if err := checkFeature(&features[i], finished[:size], tensor, rows); err != nil {
			return 0, fmt.Errorf("feature %q: %w", features[i].Name, err)
		}
		tensor += features[i].tensors()
	}
	return rows, nil
}

func checkFeature(feature *Feature, finished []byte, tensor, items int) (err error) {
	for level := 1; level < feature.tensors(); level++ {
		if err := checkTensor(finished, tensor+level, Int64, items+1, nil); err != nil {
			return fmt.Errorf("its splits: %w", err)
		}
		items, err = checkSplits(tensorBytes(finished, tensor+level))
		if err != nil {
			return err
		}
	}
	if err := checkTensor(finished, tensor, feature.DType, items, feature.Shape); err != nil ||
		feature.DType != String {
		return err
	}
	for cells := tensorBytes(finished, tensor); len(cells) > 0; cells = cells[stringCellSize:] {
		isShort := cells[0]&3 == 0 && cells[0]>>2 <= kernel.MaxShortString
		if !isShort && (cells[0]&3 != 1 || !holds(finished, intAt(cells, 8), intAt(cells, 0)>>2)) {
			return errors.New("a string is malformed or lies outside the batch")
		}
	}
	return nil
}

func checkTensor(finished []byte, tensor int, dtype DType, items int, shape []int) error {
	descriptor := finished[headerSize+tensor*descriptorSize:]
	if found := DType(binary.LittleEndian.Uint32(descriptor)); found != dtype {
		return fmt.Errorf("its dtype is number %d, not %s", uint32(found), dtype)
	}
	if rank := int(binary.LittleEndian.Uint16(descriptor[4:])); rank != 1+len(shape) {
		return fmt.Errorf("it has %d dimensions, not %d", rank, 1+len(shape))
	}
	if found := intAt(descriptor, 24); found != items {
		return fmt.Errorf("its length is %d, not %d", found, items)
	}
	itemBytes := dtype.Size()
	for i, size := range shape {
		if found := intAt(descriptor, 32+8*i); found != size {
			return fmt.Errorf("dimension %d is %d, not %d", 1+i, found, size)
		}
		itemBytes *= size
	}
	if bytes := intAt(descriptor, 16); bytes%itemBytes != 0 || bytes/itemBytes != items {
		return fmt.Errorf("it has %d bytes, not %d times %d", bytes, items, itemBytes)
	} else if !holds(finished, intAt(descriptor, 8), bytes) {
		return errors.New("it lies outside the batch")
	}
	return nil
}

// checkSplits returns the number of items that the splits cut up.
func checkSplits(splits []byte) (items int, _ error) {
	for at := 0; at < len(splits); at += 8 {
		next := intAt(splits, at)
		if next < items || next > MaxBytes || at == 0 && next != 0 {
			return 0, errors.New("its splits do not rise from 0 to the number of values")
		}
		items = next
	}
	return items, nil
}

func holds(finished []byte, offset, bytes int) bool {
	return offset >= 0 && bytes >= 0 && offset <= len(finished) && bytes <= len(finished)-offset
}
