"""An error as AWS would answer it."""


class AwsError(Exception):
    def __init__(self, code: str, message: str, status: int = 400) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code
        self.message = message
        self.status = status


def not_simulated(what: str) -> AwsError:
    """For what AWS accepts and the sandbox cannot judge: saying yes would prove nothing."""
    return AwsError("NotSimulated", f"The sandbox does not simulate {what}.")
