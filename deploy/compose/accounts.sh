#!/bin/sh
# Makes Elasticsearch's accounts for Kibana, for what writes and for what reads. It may be repeated.
set -eu

put() {
    curl --silent --show-error --fail --retry 10 --user "elastic:$ELASTIC_PASSWORD" --request PUT \
        --header 'Content-Type: application/json' --data "$2" "http://elasticsearch:9200/_security/$1"
}

put user/kibana_system/_password "{\"password\": \"$KIBANA_SYSTEM_PASSWORD\"}"
put role/batchscope_writer '{
    "cluster": ["monitor", "manage_index_templates"],
    "indices": [{"names": ["batchscope-*"], "privileges": ["all"]}]
}'
put role/batchscope_reader '{
    "cluster": ["monitor"],
    "indices": [{"names": ["batchscope-*"], "privileges": ["read", "view_index_metadata"]}]
}'
put user/writer "{\"password\": \"$WRITER_PASSWORD\", \"roles\": [\"batchscope_writer\"]}"
put user/reader "{\"password\": \"$READER_PASSWORD\", \"roles\": [\"batchscope_reader\"]}"
