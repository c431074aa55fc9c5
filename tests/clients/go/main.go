// Command tutorials runs one of RabbitMQ's tutorial patterns through amqp091-go.
//
// Usage: tutorials URL PATTERN
package main

import (
	"fmt"
	"os"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

var patterns = map[string]func(*amqp.Connection){
	"hello":              hello,
	"work-queues":        workQueues,
	"publish-subscribe":  publishSubscribe,
	"routing":            routing,
	"topics":             topics,
	"rpc":                rpc,
	"publisher-confirms": publisherConfirms,
}

func main() {
	url, pattern := os.Args[1], os.Args[2]
	connection := must(amqp.Dial(url))
	patterns[pattern](connection)
	check(connection.Close())
	fmt.Println("passed", pattern)
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func expect[T comparable](got, want T) {
	if got != want {
		panic(fmt.Sprintf("got %v, want %v", got, want))
	}
}

func next(deliveries <-chan amqp.Delivery) amqp.Delivery {
	select {
	case delivery, open := <-deliveries:
		if !open {
			panic("the consumer was closed")
		}
		return delivery
	case <-time.After(20 * time.Second):
		panic("no message arrived")
	}
}

func expectBodies(deliveries <-chan amqp.Delivery, bodies ...string) {
	for _, body := range bodies {
		expect(string(next(deliveries).Body), body)
	}
}
