// Package format turns bytes into typed values and back, for every connector.
package format
