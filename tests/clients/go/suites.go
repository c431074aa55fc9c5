//go:build suites

package main

// Keeps this module in go.mod, so that tests/install.sh can compile its tests.
import _ "github.com/eclipse/paho.mqtt.golang"
