package main

import (
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const searchTimeout = 5 * time.Minute

// measureSelector times a search for the last message, and round trips on another queue meanwhile.
func measureSelector(load workload) (report, error) {
	err := fill(load, func(number int, _ []byte) (amqp.Table, error) {
		return amqp.Table{"serial": int64(number)}, nil
	})
	if err != nil {
		return nil, err
	}
	searcher, err := openChannel(load.url)
	if err != nil {
		return nil, err
	}
	other, err := newBystander(load.url)
	if err != nil {
		return nil, err
	}

	var searchTime, worstTrip time.Duration
	searched := make(chan error, 1)
	go func() {
		start := time.Now()
		err := findLast(load, searcher)
		searchTime = time.Since(start)
		searched <- err
	}()
	for trips := 1; ; trips++ {
		trip, err := other.roundTrip()
		if err != nil {
			return nil, err
		}
		worstTrip = max(worstTrip, trip)
		select {
		case err := <-searched:
			return report{
				"search_seconds":          searchTime.Seconds(),
				"round_trips":             trips,
				"worst_round_trip_millis": millis(worstTrip),
			}, err
		default:
		}
	}
}

func findLast(load workload, channel *amqp.Channel) error {
	last := load.count - 1
	// Not an equality, which a broker could answer from an index.
	arguments := amqp.Table{"x-selector": fmt.Sprintf("serial >= %d", last)}
	deliveries, err := channel.Consume(load.queue, "bench", false, false, false, false, arguments)
	if err != nil {
		return err
	}
	delivery, err := receive(deliveries, time.After(searchTimeout))
	if err != nil {
		return err
	}
	number, err := numberOf(load, delivery.Body)
	if err == nil && number != last {
		return fmt.Errorf("the selector for message %d picked message %d", last, number)
	}
	return err
}

// bystander sends transient messages to itself, with a connection and a queue of its own.
type bystander struct {
	channel    *amqp.Channel
	queue      string
	deliveries <-chan amqp.Delivery
	stalled    *time.Timer
}

func newBystander(url string) (*bystander, error) {
	channel, err := openChannel(url)
	if err != nil {
		return nil, err
	}
	queue, err := channel.QueueDeclare("", false, false, true, false, nil)
	if err != nil {
		return nil, err
	}
	deliveries, err := channel.Consume(queue.Name, "bench", true, false, false, false, nil)
	return &bystander{channel, queue.Name, deliveries, time.NewTimer(stallTimeout)}, err
}

func (b *bystander) roundTrip() (time.Duration, error) {
	b.stalled.Reset(stallTimeout)
	message := amqp.Publishing{Body: make([]byte, bodyBytes)}
	start := time.Now()
	if err := b.channel.Publish("", b.queue, false, false, message); err != nil {
		return 0, err
	}
	_, err := receive(b.deliveries, b.stalled.C)
	return time.Since(start), err
}
