package main

import (
	"encoding/binary"
	"fmt"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

type producer struct {
	id      int
	load    workload
	channel *amqp.Channel
	// One token for each message that the consumer has yet to see.
	undelivered chan struct{}
}

// outcome is how many messages a producer had confirmed in the end, or why it failed.
type outcome struct {
	confirmed uint64
	err       error
}

func newProducer(load workload, id int) (*producer, error) {
	channel, err := openChannel(load.url)
	if err != nil {
		return nil, err
	}
	undelivered := make(chan struct{}, maxAhead/load.producers)
	return &producer{id, load, channel, undelivered}, channel.Confirm(false)
}

func (p *producer) publishFor(duration time.Duration) outcome {
	var timeIsUp atomic.Bool
	time.AfterFunc(duration, func() { timeIsUp.Store(true) })
	confirms := p.channel.NotifyPublish(make(chan amqp.Confirmation, confirmsInFlight))
	message := amqp.Publishing{Body: make([]byte, bodyBytes)}
	if p.load.persistent {
		message.DeliveryMode = amqp.Persistent
	}
	binary.LittleEndian.PutUint32(message.Body, uint32(p.id))

	var published, confirmed uint64
	for {
		if !timeIsUp.Load() && published-confirmed < confirmsInFlight {
			p.undelivered <- struct{}{}
			binary.LittleEndian.PutUint64(message.Body[4:], published)
			if err := p.channel.Publish("", p.load.queue, false, false, message); err != nil {
				return outcome{err: err}
			}
			published++
			continue
		}
		if confirmed == published {
			return outcome{confirmed: confirmed}
		}
		// A closed channel also yields a confirmation without Ack.
		if !(<-confirms).Ack {
			return outcome{err: fmt.Errorf("message %d of producer %d was not confirmed", confirmed, p.id)}
		}
		confirmed++
	}
}
