package main

import "time"

// measureThroughput runs producers with pipelined confirms, and one consumer.
func measureThroughput(load workload) (report, error) {
	producers := make([]*producer, load.producers)
	for id := range producers {
		var err error
		if producers[id], err = newProducer(load, id); err != nil {
			return nil, err
		}
	}
	consumer, err := newConsumer(load, producers)
	if err != nil {
		return nil, err
	}

	start := time.Now()
	outcomes := make(chan outcome, len(producers))
	for _, p := range producers {
		go func(p *producer) { outcomes <- p.publishFor(load.duration) }(p)
	}
	messages, err := consumer.consumeAll(outcomes)
	if err != nil {
		return nil, err
	}
	seconds := time.Since(start).Seconds()
	return report{
		"seconds":             seconds,
		"messages":            messages,
		"messages_per_second": float64(messages) / seconds,
	}, nil
}
