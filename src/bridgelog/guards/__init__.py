"""What an agent may do. Nothing here touches a target."""
