"""The prompt check: whether the digits said are those asked for, by the member's own takes."""
