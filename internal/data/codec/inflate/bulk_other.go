//go:build !amd64 || purego

package inflate

var fastestBulkLoop bulkLoop = portableBulkLoop
