package main

import (
	"errors"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// openChannel makes a connection of its own, which lasts until the program ends.
func openChannel(url string) (*amqp.Channel, error) {
	connection, err := amqp.Dial(url)
	if err != nil {
		return nil, err
	}
	return connection.Channel()
}

// consume starts a consumer that must acknowledge, on a connection of its own.
func consume(load workload) (<-chan amqp.Delivery, error) {
	channel, err := openChannel(load.url)
	if err != nil {
		return nil, err
	}
	if err := channel.Qos(prefetch, 0, false); err != nil {
		return nil, err
	}
	return channel.Consume(load.queue, "bench", false, false, false, false, nil)
}

func receive(deliveries <-chan amqp.Delivery, timeIsUp <-chan time.Time) (amqp.Delivery, error) {
	select {
	case delivery, open := <-deliveries:
		if !open {
			return delivery, errors.New("the broker closed the consumer")
		}
		return delivery, nil
	case <-timeIsUp:
		return amqp.Delivery{}, errors.New("the broker stalled or lost a message")
	}
}
