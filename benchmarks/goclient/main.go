// Goclient measures a broker end to end through amqp091-go, as an application would use it:
// producers with pipelined confirms, and one consumer that checks every message.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// The same figures as `waybill bench` uses.
const (
	bodyBytes        = 100
	confirmsInFlight = 1000
	maxAhead         = 20000
	prefetch         = 2000
	ackEvery         = 500
	stallTimeout     = 30 * time.Second
)

type workload struct {
	url        string
	queue      string
	queueType  string
	producers  int
	persistent bool
	duration   time.Duration
}

func main() {
	log.SetFlags(0)
	load := workload{queue: fmt.Sprintf("bench-%06x", rand.Intn(1<<24))}
	flag.StringVar(&load.url, "url", "amqp://guest:guest@127.0.0.1:5672", "the broker")
	flag.StringVar(&load.queueType, "queue-type", "classic", "the queue's x-queue-type")
	flag.IntVar(&load.producers, "producers", 1, "connections that publish")
	flag.BoolVar(&load.persistent, "persistent", false, "mark the messages as persistent")
	seconds := flag.Float64("seconds", 10, "publish for this long")
	version := flag.Bool("version", false, "print the versions of the client library and of Go")
	flag.Parse()
	load.duration = time.Duration(*seconds * float64(time.Second))

	if *version {
		build, _ := debug.ReadBuildInfo()
		fmt.Println("amqp091-go", build.Deps[0].Version, "on", runtime.Version())
		return
	}
	if flag.NArg() > 0 || load.producers < 1 || load.producers > maxAhead || load.duration <= 0 {
		log.Fatalf("expected only flags, 1 to %d producers and a positive --seconds", maxAhead)
	}
	if err := runOnOwnQueue(load); err != nil {
		log.Fatalf("error: %q", err)
	}
}

func runOnOwnQueue(load workload) error {
	channel, err := openChannel(load.url)
	if err != nil {
		return err
	}
	arguments := amqp.Table{"x-queue-type": load.queueType}
	if _, err := channel.QueueDeclare(load.queue, true, false, false, false, arguments); err != nil {
		return err
	}
	err = measure(load)
	_, removalErr := channel.QueueDelete(load.queue, false, false, false)
	return errors.Join(err, removalErr)
}

func measure(load workload) error {
	producers := make([]*producer, load.producers)
	for id := range producers {
		var err error
		if producers[id], err = newProducer(load, id); err != nil {
			return err
		}
	}
	consumer, err := newConsumer(load, producers)
	if err != nil {
		return err
	}

	start := time.Now()
	outcomes := make(chan outcome, len(producers))
	for _, p := range producers {
		go func(p *producer) { outcomes <- p.publishFor(load.duration) }(p)
	}
	messages, err := consumer.consumeAll(outcomes)
	if err != nil {
		return err
	}
	seconds := time.Since(start).Seconds()
	return json.NewEncoder(os.Stdout).Encode(map[string]any{
		"seconds":             seconds,
		"messages":            messages,
		"messages_per_second": float64(messages) / seconds,
	})
}

// openChannel makes a connection of its own, which lasts until the program ends.
func openChannel(url string) (*amqp.Channel, error) {
	connection, err := amqp.Dial(url)
	if err != nil {
		return nil, err
	}
	return connection.Channel()
}
