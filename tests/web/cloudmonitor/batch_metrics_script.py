"""A user's script in the shape of Batch Compute's sample. Arguments: HOST:PORT KEY SECRET ID."""

import json
import sys
import time

from aliyunsdkcms.request.v20190101.DescribeMetricListRequest import DescribeMetricListRequest
from aliyunsdkcms.request.v20190101.DescribeMetricMetaListRequest import DescribeMetricMetaListRequest
from aliyunsdkcore.client import AcsClient

endpoint, key, secret, object_id = sys.argv[1:]
client = AcsClient(key, secret, "cn-hangzhou")
client.add_endpoint("cn-hangzhou", "Cms", endpoint)


def send(request):
    request.set_Namespace("acs_batchcomputenew")
    return json.loads(client.do_action_with_exception(request))


def local_time(seconds_ago):
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(time.time() - seconds_ago))


kind = object_id.split("-")[0]
found = {}
for resource in send(DescribeMetricMetaListRequest())["Resources"]["Resource"]:
    name = resource["MetricName"]
    if kind not in name:
        continue
    found[name], token = [], ""
    while token is not None:
        request = DescribeMetricListRequest()
        request.set_MetricName(name)
        request.set_Dimensions(json.dumps([{"jobId" if "job" in kind else "clusterId": object_id}]))
        request.set_StartTime(local_time(7 * 86400))
        request.set_EndTime(local_time(0))
        request.set_Period("60")
        request.set_Length("50")
        request.set_NextToken(token)
        answer = send(request)
        found[name] += json.loads(answer["Datapoints"])
        token = answer.get("NextToken")
print(json.dumps(found))
