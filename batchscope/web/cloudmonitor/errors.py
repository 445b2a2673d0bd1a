"""The protocol's errors."""

STATUSES = {
    "ParameterInvalid": 400,
    "IncompleteSignature": 400,
    "SignatureDoesNotMatch": 400,
    "SignatureNonceUsed": 400,
    "InvalidTimeStamp.Format": 400,
    "InvalidTimeStamp.Expired": 400,
    "Throttling.User": 400,
    "AccessForbidden": 403,
    "InvalidAccessKeyId.NotFound": 404,
    "InvalidAction.NotFound": 404,
    "ResourceNotFound": 404,
    "InternalError": 500,
    "ServiceUnavailable": 503,
}


class Refused(Exception):
    """Answer the call with this code. WrongUsage stands for ParameterInvalid."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.status = STATUSES[code]
